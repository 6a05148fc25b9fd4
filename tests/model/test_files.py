import pytest

from onnxproof.errors import InputError
from onnxproof.files import read_text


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
