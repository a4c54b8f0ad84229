"""Which molecule features a checkpoint gets: canonical ones, or those that it was trained on."""

import dataclasses

import numpy as np
import pytest

import zoo
from zoo import checkpoint
from zoo.data import download, molecules
from zoo.data.tabular.roles import Roles
from zoo.rereading import find_training_data, unlabelled_for

SERINE_SPELLINGS = ["N[C@@H](CO)C(=O)O", "OC[C@H](N)C(=O)O"]


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "serine.csv"
    path.write_text("\n".join(["smiles", *SERINE_SPELLINGS]))
    return path


def load_as_format(format_version, directory, monkeypatch, **changes):
    """Save `gine-esol` with changed fields in a card of that format, and load it again."""
    saved = dataclasses.replace(checkpoint.load("gine-esol"), **changes)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", format_version)
        checkpoint.save(saved, directory / "checkpoint")
    return checkpoint.load(directory / "checkpoint")


def test_pretrained_model_predicts_the_same_for_two_spellings(cli, table):
    first, second = cli(f"predict gine-esol {table} --json").json
    assert first["prediction"] == second["prediction"]


@pytest.mark.parametrize("format_version", [4, 5])
def test_checkpoint_of_a_table_gets_the_features_of_its_format(
    format_version, table, tmp_path, monkeypatch
):
    encoding = {"roles": {}, "features": {}, "several": True}
    saved = load_as_format(format_version, tmp_path, monkeypatch, encoding=encoding)
    dataset = unlabelled_for(saved, table, Roles())
    spellings = [SERINE_SPELLINGS[row] for row in np.argsort(dataset.tabular.rows)]
    expected = zoo.from_smiles(spellings)
    if format_version == 4:
        expected = molecules.featurise(map(molecules.parse, spellings), True).graph()
    np.testing.assert_array_equal(dataset.graph.nodes, expected.nodes)


def test_older_checkpoint_of_a_named_dataset_finds_its_training_data(tmp_path, monkeypatch):
    rows = [*SERINE_SPELLINGS, *("C" * count for count in range(1, 7)), "C1CC1", "C1CCC1"]
    path = tmp_path / "Lipophilicity.csv"
    path.write_text("\n".join(["smiles,exp", *(f"{row},{len(row)}" for row in rows)]))
    monkeypatch.setattr(download, "fetch", lambda source: {path.name: path})
    dataset = zoo.load_dataset("lipophilicity")
    written_graph = molecules.featurise(map(molecules.parse, rows), True).graph()
    digest = dataset.replace(graph=written_graph).digest
    origin = {"load": "lipophilicity", "data": digest}
    saved = load_as_format(4, tmp_path, monkeypatch, origin=origin)
    assert dataset.digest != digest
    assert find_training_data(saved, dataset).digest == digest
