import codecs
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest
from report_samples import MARKUP

from onnxproof import InputError
from onnxproof.batch import Pair, PairResult, compare_pairs, read_pairs, to_junit


def write_pairs(path, *entries):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{entry if isinstance(entry, str) else json.dumps(entry)}\n" for entry in entries))
    return path


def test_bad_pairs_stop_no_other_and_reports_do_not_collide(cli, models):
    pairs = write_pairs(
        models / "lists" / "zoo.jsonl",
        {"left": "../left.onnx", "right": "../missing.onnx", "id": "gone"},
        "{not json",
        {"left": "../left.onnx", "right": "../same.onnx", "id": "a/b", "assume": ["batch <= 4"], "note": "ignored"},
        {"left": "../left.onnx", "right": "../wrong.onnx", "id": "A:B"},
        {"left": "../left.onnx", "right": "../unknown.onnx"},
        {"left": "../left.onnx", "right": "../unknown.onnx", "expect": "approximate"},
    )
    status, out, _ = cli("batch", pairs, "--json", "--jobs", 2, "--junit", "junit.xml")
    found = json.loads(out)["pairs"]
    assert status == 2
    assert [pair["status"] for pair in found] == ["error", "error", "passed", "failed", "undecided", "passed"]
    assert "missing.onnx" in found[0]["error"]
    assert "line 2" in found[1]["error"]
    assert found[2]["assumptions"] == ["batch <= 4"]
    reports = sorted(path.stem for path in Path("reports/zoo").glob("*.html"))
    assert reports == ["A_B-2", "a_b", "left__vs__unknown", "left__vs__unknown-2"]
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["6", "2", "2", "0"]


@pytest.mark.parametrize(
    ("statuses", "exit_codes"),
    [(["passed"], [0, 0, 0]), (["undecided"], [3, 0, 0]), (["undecided", "failed"], [1, 1, 0]), (["error"], [2, 2, 2])],
)
def test_exit_codes(cli, models, monkeypatch, statuses, exit_codes):
    def finish(pairs, on_result, **_):
        results = [PairResult(MARKUP, "equivalent", status, None, MARKUP) for status in statuses]
        return [on_result(result) or result for result in results]

    monkeypatch.setattr("onnxproof.batch.compare_pairs", finish)
    pairs = write_pairs(models / "p.jsonl", {"left": "a", "right": "b"})
    runs = [cli("batch", pairs, "--fail-on", choice) for choice in ("unproven", "rejected", "never")]
    assert [status for status, _, _ in runs] == exit_codes
    assert runs[0][1].replace("\n", "").isprintable()


def test_expectations_on_a_given_executor(models):
    expectations = "equivalent", "different", "conditional"
    pairs = [
        Pair("left.onnx", right, expect=expect) for expect in expectations for right in ("same.onnx", "wrong.onnx")
    ]
    before = sorted(models.iterdir())
    with ThreadPoolExecutor(2) as executor:
        statuses = [result.status for result in compare_pairs(pairs, executor=executor)]
    assert statuses == ["passed", "failed", "failed", "passed", "failed", "passed"]
    assert sorted(models.iterdir()) == before


class EndsItsProcess:
    def __reduce__(self):
        return os._exit, (1,)


def test_a_process_that_dies_costs_one_pair(models):
    results = compare_pairs([Pair(EndsItsProcess(), "same.onnx"), Pair("left.onnx", "same.onnx")], workers=1)
    assert [result.status for result in results] == ["error", "passed"]
    assert "died" in results[0].detail


def test_on_a_local_dask_cluster(models, monkeypatch):
    distributed = pytest.importorskip("distributed", reason="needs Dask's distributed package")
    monkeypatch.chdir(models.parent)
    cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        monkeypatch.chdir(models)  # The worker stays behind, so relative paths would miss.
        pairs = [Pair("left.onnx", right) for right in ("same.onnx", "wrong.onnx", "missing.onnx")]
        results = compare_pairs(pairs, executor=client.get_executor(pure=False), reports="out")
    assert [result.code for result in results] == ["proven", "rejected", None]
    assert Path("out/left__vs__same.certificate/manifest.json").exists()


def test_a_list_saved_on_windows_reads_the_same(tmp_path):
    clean = write_pairs(tmp_path / "a.jsonl", {"left": "a", "right": "b"}, "", {"left": "c", "right": "d", "id": 7})
    (tmp_path / "b.jsonl").write_bytes(codecs.BOM_UTF8 + clean.read_bytes().replace(b"\n", b"\r\n"))
    expected = [Pair(tmp_path / "a", tmp_path / "b"), Pair(tmp_path / "c", tmp_path / "d", "7")]
    assert read_pairs(tmp_path / "b.jsonl") == read_pairs(clean) == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "no pair"),
        ("[1]", "JSON object"),
        ('{"left": "a"}', '"right"'),
        ('{"left": "a", "right": "b", "right": "c"}', "twice"),
        ('{"left": "a", "right": "b", "assume": [1]}', '"assume"'),
        ('{"left": "a", "right": "b", "expect": "same"}', '"expect"'),
        ('{"left": "a", "right": "b", "id": []}', '"id"'),
    ],
)
def test_a_list_with_no_usable_line_is_refused(tmp_path, line, cause):
    with pytest.raises(InputError, match=cause):
        read_pairs(write_pairs(tmp_path / "p.jsonl", line))


def test_junit_keeps_names_as_text_and_skips_what_may_be_undecided():
    results = [PairResult(f"{MARKUP}\0\udc80", "equivalent", "undecided", "structural", MARKUP, text=MARKUP)]
    (case,) = ElementTree.fromstring(to_junit(results, fail_on="rejected")).iter("testcase")
    assert case.get("name").startswith('"><img src=x.png>')
    assert [child.tag for child in case] == ["skipped"]


def test_junit_replaces_no_other_file_and_survives_a_failed_run(cli, models):
    Path("old.xml").write_bytes(to_junit([]))
    assert cli("batch", "missing.jsonl", "--junit", "old.xml")[0] == 2
    assert Path("old.xml").read_bytes() == to_junit([])
    pairs = write_pairs(models / "p.jsonl", {"left": "left.onnx", "right": "same.onnx"})
    assert "is an input" in cli("batch", pairs, "--junit", pairs)[2]
    assert "not a JUnit file" in cli("batch", pairs, "--junit", "wrong.onnx")[2]
    assert pairs.exists()


@pytest.mark.parametrize(
    ("key", "hint"),
    [("expected", "'expect'"), ("Expect", "'expect'"), ("assumptions", "'assume'"), ("dims", "option"), ("note", None)],
)
def test_a_key_that_was_meant_to_count_gets_a_warning(tmp_path, key, hint):
    (pair,) = read_pairs(write_pairs(tmp_path / "p.jsonl", {"left": "a", "right": "b", key: "different"}))
    assert [hint in warning and "line 1" in warning for warning in pair.warnings] == ([True] if hint else [])


def test_the_warning_reaches_stderr_and_the_summary(cli, models):
    pairs = write_pairs(models / "p.jsonl", {"left": "left.onnx", "right": "same.onnx", "expected": "different"})
    status, out, err = cli("batch", pairs, "--no-report", "--json")
    assert status == 0 and "'expected'" in err and "'expected'" in json.loads(out)["pairs"][0]["warnings"][0]


def test_one_string_is_one_entry(models):
    with ThreadPoolExecutor(1) as executor:
        pair = Pair("left.onnx", "same.onnx", assume="batch <= 4")
        (result,) = compare_pairs([pair], executor=executor, assume="batch <= 8")
        (missing,) = compare_pairs([pair], executor=executor, encodings="acme.py")
    assert sorted(result.summary["assumptions"]) == ["batch <= 4", "batch <= 8"]
    assert "acme.py: cannot be read" in missing.detail
