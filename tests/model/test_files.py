import errno
import os
from pathlib import Path

import pytest
from model_samples import unary, varied

from onnxproof.assurance.saving import save_model
from onnxproof.errors import InputError
from onnxproof.files import read_text, write_atomic, write_folder_atomic

FAILURES = [(OSError(errno.ENOSPC, "No space left on device"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)]


def tree(folder):
    return {path.relative_to(folder).as_posix(): path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


def fail_on_call(monkeypatch, owner, name, number, failure):
    calls, original = [], getattr(owner, name)

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == number:
            raise failure
        return original(*arguments)

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (path := tmp_path / "t").write_text("a = 'é'\nb\n", encoding, newline=newline)
    assert read_text(path) == "a = 'é'\nb\n"


def test_unreadable_text(tmp_path):
    (tmp_path / "latin").write_bytes("café!".encode("latin-1"))
    for name, cause in [("latin", "not UTF-8"), ("absent", "no such file"), (".", "directory")]:
        with pytest.raises(InputError, match=cause):
            read_text(tmp_path / name)


def test_writing_makes_folders_and_keeps_mode_and_links(tmp_path):
    write_atomic(path := tmp_path / "new/f", b"old")
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    write_atomic(link, b"new")
    assert tree(tmp_path) == {"new": True, "new/f": b"new", "link": b"new"}
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(("failure", "raised"), FAILURES)
def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch, failure, raised):
    write_atomic(tmp_path / "f", b"old")
    fail_on_call(monkeypatch, os, "fsync", 1, failure)
    with pytest.raises(raised):
        write_atomic(tmp_path / "f", b"new")
    assert tree(tmp_path) == {"f": b"old"}


def test_a_folder_is_replaced_whole(tmp_path):
    write_folder_atomic(tmp_path / "c", {"index": b"1", "stale": b"1"})
    write_folder_atomic(tmp_path / "c", {"index": b"2", "sub/new": b"2"})
    assert tree(tmp_path) == {"c": True, "c/index": b"2", "c/sub": True, "c/sub/new": b"2"}


@pytest.mark.parametrize(("failure", "raised"), FAILURES)
@pytest.mark.parametrize(("step", "number"), [("write_bytes", 2), ("rename", 1), ("rename", 2)])
def test_a_failed_write_leaves_the_old_folder(tmp_path, monkeypatch, step, number, failure, raised):
    write_folder_atomic(tmp_path / "c", {"a": b"old"})
    fail_on_call(monkeypatch, Path, step, number, failure)
    with pytest.raises(raised):
        write_folder_atomic(tmp_path / "c", {"a": b"new", "b": b"new"})
    assert tree(tmp_path) == {"c": True, "c/a": b"old"}


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda: write_atomic(Path("mine"), b""), "is a folder"),
        (lambda: write_atomic(Path("mine/notes/f"), b""), "not a directory"),
        (lambda: write_folder_atomic(Path("mine/notes"), {"a": b""}), "is a file"),
        (lambda: write_folder_atomic(Path("mine"), {"a": b""}), "holds other files"),
        (lambda: write_folder_atomic(Path(), {"mine": b""}), "current folder"),
        (lambda: write_folder_atomic(Path("c"), {"../a": b""}), "outside"),
        (lambda: save_model(unary("y = Neg(nowhere)"), "mine/notes"), "notes: not written.*nowhere"),
    ],
)
def test_refusals_lose_nothing(tmp_path, monkeypatch, write, cause):
    monkeypatch.chdir(tmp_path)
    write_atomic(Path("mine/notes"), b"kept")
    with pytest.raises(InputError, match=cause):
        write()
    assert tree(tmp_path) == {"mine": True, "mine/notes": b"kept"}


def test_saving_twice_gives_the_same_bytes(tmp_path):
    model = varied()
    for name in "ab":
        save_model(model, tmp_path / name)
    assert tree(tmp_path) == dict.fromkeys("ab", varied().SerializeToString())
    assert model == varied()
