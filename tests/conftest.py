import gc

import pytest
from report_samples import save_pairs

from onnxproof.cli.main import main


@pytest.fixture
def models(tmp_path, monkeypatch):
    """The current folder, which holds the sample models."""
    monkeypatch.chdir(tmp_path)
    save_pairs(tmp_path)
    return tmp_path


@pytest.fixture
def cli(capsys):
    """Runs a command line, and returns its exit code, stdout and stderr."""

    def run(*words, entry=main):
        try:
            status = entry([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        gc.unfreeze()  # A command expects its process to end.
        return status, *capsys.readouterr()

    return run
