import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from talweg.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test works in a folder of its own that holds penguins.csv."""
    shutil.copy(Path(__file__).parents[2] / "examples" / "penguins.csv", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Run a command, given as words and then any arguments that hold spaces, and check its status."""

    def run(words, *more, status=0):
        found = main([*words.split(), *more])
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(out=out, err=err)

    return run
