import json
from typing import NamedTuple

import pytest

from harness.cli import main
from tests.files import blobs, save


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a `zoo` command line in an empty folder that holds blobs.npz."""
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "blobs.npz", blobs())

    def run(line):
        status = main(line.split())
        return Ran(status, *capsys.readouterr())

    return run
