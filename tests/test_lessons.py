"""Each lesson runs, draws its picture, and shows what the docs say that it does."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from tests.graphs import assert_close

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


@pytest.fixture
def lesson(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name):
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert Path(f"{name}.png").exists()
        return variables

    return run


def test_gcn_layer(lesson):
    shown = lesson("gcn_layer")
    assert_close(shown["from_zoo"], shown["by_hand"], 1e-6)
    assert not np.isclose(shown["A_hat"].sum(1), 1).any()


def test_multisets(lesson):
    raw, one_hot = lesson("multisets")["tables"].values()
    assert raw.T.tolist() == [[1, 1, 1, 1, 0, 0], [1, 0, 0, 1, 1, 0], [1, 0, 0, 0, 1, 1]]
    assert one_hot.T.tolist() == [[1, 1, 1, 1, 1, 1], [1, 0, 0, 1, 1, 1], [1, 0, 0, 0, 1, 1]]


def test_smoothing(lesson):
    shown = lesson("smoothing")
    first, *_, last = shown["measures"]
    assert_close(shown["history"][-1], shown["limit"], 0.01)
    assert last["energy"] < 1e-4 * first["energy"]
    assert last["spread"] > 0.1 * first["spread"]
