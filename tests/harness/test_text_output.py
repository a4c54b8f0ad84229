"""Users' text stays text in tables, and survives any encoding of standard output."""

import csv
import io
import sys

import numpy as np
import pytest

from harness import board, predictions
from harness.cli import main
from harness.report import files


def read_rows(path, delimiter=","):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def test_projector_labels_are_not_formulas(tmp_path):
    labels = ["=1+1", '"=1+1"', "\t@a", "-1.5e-05", "a\tb\nc"]
    board.write_embeddings(tmp_path, np.ones((5, 2)), dict(enumerate(labels)), "node")
    actual = [row[0] for row in read_rows(tmp_path / "nodes.tsv", "\t")[1:]]
    assert actual == ["'=1+1", '\'"=1+1"', "'@a", "-1.5e-05", "a b c"]


def test_report_csv_escapes_text_but_not_numbers(tmp_path):
    record = {"model": "=1+1", "error": "-x", "gain": -1e-7, "mean": None, "versions": {}}
    files.write_csv(tmp_path / "table.csv", ["model", "error", "gain", "mean"], [record])
    assert read_rows(tmp_path / "table.csv")[1] == ["'=1+1", "'-x", "-1e-07", ""]


def test_carriage_return_in_an_id_does_not_start_a_row(tmp_path):
    columns = {"id": np.array(["a\r=1+1"], object), "prediction": np.array([2.5])}
    predictions.write(columns, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_bytes() == b'id,prediction\n"a\r=1+1",2.5\n'


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize(("topic", "name"), [("models", b"gcnii"), ("datasets", b"cora")])
def test_list_prints_in_a_legacy_encoding(monkeypatch, encoding, topic, name):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stdout)
    assert main(["list", topic]) == 0
    assert name in stdout.buffer.getvalue()
