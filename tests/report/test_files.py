import dataclasses
from pathlib import Path

import pytest
from report_samples import result

from onnxproof import InputError
from onnxproof.output.writer import Writer
from onnxproof.report.files import Destination


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listing(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize(
    ("report", "format", "sidecar", "expected"),
    [
        (None, None, True, ["reports/a__vs__b.opt.html", "reports/a__vs__b.opt.json"]),
        (None, "markdown", False, ["reports/a__vs__b.opt.md"]),
        ("out/", "json", True, ["out/a__vs__b.opt.json"]),
        (".", None, False, ["a__vs__b.opt.html"]),
        ("r.json", None, True, ["r.json"]),
        ("r.MD", None, True, ["r.MD", "r.json"]),
        ("r.htm", "all", False, ["r.htm", "r.md", "r.json"]),
        ("v1.2", "all", True, ["v1.2.html", "v1.2.md", "v1.2.json"]),
        ("r.txt", "markdown", True, ["r.txt", "r.txt.json"]),
        ("/dev/null", "markdown", True, ["/dev/null"]),
    ],
)
def test_paths(report, format, sidecar, expected):
    destination = Destination.choose(report, "x/a.onnx", "y/b.opt.onnx", format, sidecar)
    assert list(destination.reports.values()) == list(map(Path, expected))


@pytest.mark.parametrize(("report", "format"), [("r.json", "html"), ("", None), ("r", "pdf"), ("/dev/null", "all")])
def test_contradictory_or_empty_requests_are_refused(report, format):
    with pytest.raises(InputError):
        Destination.choose(report, "a", "b", format)


def test_long_and_odd_model_names_give_a_usable_file_name():
    built = result()
    built = dataclasses.replace(built, left=dataclasses.replace(built.left, name="é\n*" * 200))
    assert built.write_report(format="json").reports["json"].parent == Path("reports")


def test_each_run_removes_the_evidence_and_outdated_reports_of_the_last():
    result("proven").write_report("r.html", format="all")
    assert listing() == ["r.certificate", "r.html", "r.json", "r.md"]
    result("rejected").write_report("r.json")
    assert listing() == ["r.json", "r.witness.npz"]
    result("structural").write_report("r.md", json_sidecar=False)
    assert listing() == ["r.md"]


def test_another_format_of_the_same_result_stays():
    result().write_report("r.md")
    result().write_report("r.html")
    assert listing() == ["r.certificate", "r.html", "r.json", "r.md"]


def test_only_a_proven_result_has_a_certificate():
    with pytest.raises(ValueError, match="structural"):
        result("structural").write_certificate("c")
    assert listing() == []


@pytest.mark.parametrize(
    ("precious", "report"),
    [("r.json", "r.html"), ("r.certificate/manifest.json", "r.html"), ("model.onnx", "model.onnx")],
)
def test_files_that_are_not_ours_are_never_replaced(precious, report):
    Path(precious).parent.mkdir(exist_ok=True)
    Path(precious).write_text("mine")
    with pytest.raises(InputError, match="exists and is not"):
        result().write_report(report)
    assert Path(precious).read_text() == "mine"


def test_a_foreign_file_in_a_format_that_was_not_asked_for_is_left_alone():
    Path("r.md").write_text("mine")
    result().write_report("r.json")
    assert Path("r.md").read_text() == "mine"


def test_an_input_is_not_overwritten_even_through_a_link():
    Path("model.json").write_text("{}")
    Path("link.json").symlink_to("model.json")
    with pytest.raises(InputError, match="is an input"):
        Destination.choose("link.json", "a", "b").reserve(Writer(["model.json"]))


def test_a_place_that_cannot_be_written_is_refused_before_the_search():
    Path("file").write_text("")
    with pytest.raises(InputError, match="is not a folder"):
        Destination.choose("file/sub/r.html", "a", "b").reserve(Writer())
