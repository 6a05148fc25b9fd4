"""Policy and plan files: nothing in them is ignored or guessed."""

from pathlib import Path

import pytest
from assurance_samples import PIN, PLAN, classifier, partition_table

from onnxproof.assurance.architecture.policy import read_policy
from onnxproof.assurance.plan import read_plan
from onnxproof.errors import InputError


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ('frozen = ["conv9.*"]', "'conv9.*' matches no constant"),
        ('frozen = ["conv1.wieght"]', "did you mean 'conv1.weight'?"),
        ('trainable = ["scale"]', "matches no constant"),
        ('trainable = ["target"]', "only sizes, indices or flags"),
        ('freeze = ["fc.*"]', "unknown key 'freeze'"),
        ('Frozen = ["fc.*"]', "did you mean 'frozen'?"),
        ('frozen = "fc.*"', "must be a list"),
        ('frozen = [""]', "must not be empty"),
        ('frozen = ["fc.*"', "not valid TOML"),
        ('[policy]\nfrozen = ["fc.*"]', "unknown key 'policy'"),
        ("\n", "the file is empty"),
        (PIN.replace("axis = 0", "axis =\xa00"), r"'axis =\xa00'"),
        ("format_version = 2", "reads only 1"),
        (f'{PIN}frozen = ["fc.*"]', "belongs at the top"),
        (PIN.replace("[[pinned]]", "[pinned]"), "two brackets"),
        (PIN.replace("conv1.weight", "conv1.*"), "matches no constant"),
        (PIN.replace("axis = 0", "axis = 4"), "no axis 4"),
        (PIN.replace("axis = 0", "axis = false"), "whole number"),
        (PIN.replace("axis = 0", ""), "'axis' is missing"),
        (PIN.replace("[0]", "[4]"), "no index 4"),
        (PIN.replace("[0]", "[]"), "at least one"),
        (f'{PIN}node = "conv1"', "either 'initializer', or both"),
        (PIN.replace('initializer = "conv1.weight"', 'node = "conv1"\ninput = 0'), "not a stored tensor"),
        (PIN.replace('initializer = "conv1.weight"', 'node = "conv9"\ninput = 1'), "no node 'conv9'"),
        (f"{PIN}values = [1, 2]", "the slice has [1, 2, 3, 3]"),
        (f"{PIN}values = []", "the slice has"),
        (f'{PIN}values = ["1"]', "finite numbers"),
        (f"{PIN}values = [[1], [1, 2]]", "equal length"),
        (f"{PIN}values = {[1e300] * 18}", "does not fit"),
    ],
)
def test_a_bad_policy_is_an_error(architecture, policy, said):
    found = architecture(classifier(), classifier(1), policy)
    assert found["status"] == 2
    assert found["text"].startswith("policy.toml")
    assert said in found["text"]


def test_a_policy_with_no_rule_is_worth_a_warning(architecture):
    assert "holds no rule" in architecture(classifier(), classifier(1), "# frozen = []")["warnings"][0]


REST = partition_table("rest")


@pytest.mark.parametrize(
    ("plan", "said"),
    [
        (partition_table("a", "c*", "b*", "relu1", "s*", "pool", "flatten"), "leaves out"),
        (partition_table("a", "c*") + partition_table("b", "conv2") + REST, "'conv2' is claimed twice"),
        (partition_table("a", "center", "cnov1") + REST, "'cnov1' matches no node"),
        (partition_table("a", "center", redundant=["conv9"]) + REST, "'conv9' matches no node"),
        (partition_table("a", "center", redundant=["conv1"]) + REST, "'conv1' matches no node of"),
        (partition_table("a", "*") + REST, "matches no node"),
        (REST + partition_table("b"), "only one partition can take the rest"),
        (partition_table("Rest", "center") + REST, "two partitions are named"),
        (partition_table("../a", "center") + REST, "becomes a file name"),
        (PLAN.replace("redundant", "redundent"), "did you mean 'redundant'?"),
        (PLAN.replace("true", '"false"'), "true or false"),
        (PLAN.replace("true", "false"), "claims no node"),
        (PLAN.replace('platform = "gpu"', ""), "'platform' is missing"),
        ("# to do", "has no [[partition]]"),
    ],
)
def test_both_commands_refuse_a_bad_plan(partition, check, plan, said):
    assert partition(classifier())["status"] == 0
    before = {path: path.read_bytes() for path in Path("pieces").iterdir()}
    for found in partition(None, plan), check():
        assert found["status"] == 2
        assert found["text"].startswith("plan.toml")
        assert said in found["text"]
    assert {path: path.read_bytes() for path in Path("pieces").iterdir()} == before


def test_a_name_with_an_accent_gives_one_file_name_or_an_error(partition, monkeypatch):
    decomposed = partition_table("su\u0302r")
    assert partition(classifier(), decomposed)["order"] == ["s\xfbr"]
    monkeypatch.setattr("os.fsencode", lambda name: name.encode("ascii"))
    with pytest.raises(InputError, match="in this locale"):
        read_plan("plan.toml")


def test_a_cycle_is_spelt_out(partition):
    found = partition(classifier(), partition_table("ends", "center", "shift") + REST)
    assert found["status"] == 2
    assert "in a cycle: 'ends' needs 'fc' from 'rest', and 'rest' needs 'center' from 'ends'" in found["text"]
    found = partition(classifier(), partition_table("a", "c*", "bn1", "relu1", "skip", "pool", "flatten") + REST)
    assert "claim 'bound' for 'a'" in found["text"]
    assert not Path("pieces").exists()


@pytest.mark.parametrize(("read", "text"), [(read_policy, PIN), (read_plan, PLAN)])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_has_the_same_rules_and_hash(read, text, encoding):
    Path("plain.toml").write_text(text)
    Path("windows.toml").write_text(text, encoding, newline="\r\n")
    assert read("windows.toml").record() == read("plain.toml").record()
