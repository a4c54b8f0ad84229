import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo
from harness.evaluation import evaluate
from tests.graphs import assert_close, awkward_graph, every_config, random_weights
from zoo import checkpoint
from zoo.configs import FRAMEWORKS, Preprocessing
from zoo.data.row_history import exclude_seen_rows
from zoo.data.tabular.roles import Roles
from zoo.twins import make_twin

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    config, path = every_config(layers=5)["gin"], tmp_path_factory.mktemp("saved") / "model"
    weights = random_weights(make_twin(config, "equinox"))
    saved = checkpoint.Checkpoint(
        "gin", config, Preprocessing(normalise_rows=True), ("a", "b", "c"), weights, {}
    )
    checkpoint.save(saved, path)
    return saved, path


@pytest.fixture
def copy(original, tmp_path):
    return Path(shutil.copytree(original[1], tmp_path / "copy"))


def edit_card(path, change):
    card = json.loads((path / "card.json").read_text())
    change(card)
    (path / "card.json").write_text(json.dumps(card))


def test_one_checkpoint_predicts_alike_in_both_frameworks(original):
    saved, path = original
    graph = awkward_graph()
    first, second = (zoo.load_pretrained(path, framework) for framework in FRAMEWORKS)
    assert dataclasses.replace(first.checkpoint, weights={}) == dataclasses.replace(
        saved, weights={}
    )
    scaled = graph._replace(nodes=graph.nodes / np.abs(graph.nodes).sum(1, keepdims=True))
    expected = first.module.apply(saved.weights, scaled).logits
    assert_close([first.predict(graph), second.predict(graph)], [expected] * 2, 1e-5)
    assert_close(second.module(second.prepare(graph), state=second.state)[0].logits, expected, 1e-5)
    with pytest.raises(zoo.InputError, match="takes 5 features"):
        first.predict(awkward_graph(features=4))
    with pytest.raises(zoo.InputError, match="has 9 nodes, but its edges name nodes from 1 to 9"):
        first.predict(graph._replace(senders=graph.senders + 1))


@pytest.mark.parametrize("damage", ["cut", "flip", "remove"])
def test_damage_to_any_file_is_refused_by_name(copy, damage):
    files = [path for path in sorted(copy.rglob("*")) if path.is_file() and path.stat().st_size]
    assert len(files) > 3
    for file in files:
        whole = file.read_bytes()
        middle = len(whole) // 2
        file.unlink()
        if damage != "remove":
            rest = bytes([whole[middle] ^ 1]) + whole[middle + 1 :] if damage == "flip" else b""
            file.write_bytes(whole[:middle] + rest)
        with pytest.raises(zoo.InputError, match=f"{copy}. It is damaged"):
            checkpoint.load(copy)
        file.write_bytes(whole)


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden": 8}, r"params/head/kernel has shape \(16, 3\), not \(8, 3\)"),
        ({"learn_epsilon": True}, "params/blocks_0/conv/epsilon is missing"),
        ({"norm": "none"}, "batch_stats/blocks_0/norm/mean is not part of the model"),
    ],
)
def test_weights_that_do_not_fit_the_config_are_named(
    original, tmp_path, framework, change, message
):
    config = dataclasses.replace(original[0].config, **change)
    checkpoint.save(dataclasses.replace(original[0], config=config), tmp_path / "misfit")
    with pytest.raises(zoo.InputError, match=f"misfit.*{message}"):
        zoo.load_pretrained(tmp_path / "misfit", framework)


def test_a_changed_card_and_a_newer_format_are_refused(copy):
    edit_card(copy, lambda card: card["preprocessing"].update(normalise_rows=False))
    with pytest.raises(zoo.InputError, match="not what was saved"):
        checkpoint.load(copy)
    edit_card(copy, lambda card: card.update(format_version=99))
    with pytest.raises(zoo.InputError, match="has format 99"):
        checkpoint.load(copy)


def test_a_checkpoint_does_not_reveal_where_it_was_saved(original):
    files = (path for path in original[1].rglob("*") if path.is_file())
    assert not [path for path in files if original[1].parent.name.encode() in path.read_bytes()]


def test_saving_never_replaces_a_checkpoint(original, copy):
    with pytest.raises(ValueError, match="already exists"):
        checkpoint.save(original[0], copy)


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_a_run_of_a_later_format_still_opens(framework, version):
    folder = FORMAT_1.with_name(f"format-{version}")
    (record,) = folder.glob("*/*/*/run.json")
    data, nodes = (
        (folder / "friendships.csv", folder / "users.csv") if version >= 4 else (None,) * 2
    )
    found = evaluate(zoo.load_pretrained(record.parent, framework), data, Roles(nodes=nodes))
    assert found["mean"] == pytest.approx(json.loads(record.read_text())["mean"], abs=1e-4)


def test_format_5_checkpoint_recognises_its_rows_in_changed_data():
    directory = FORMAT_1.with_name("format-5")
    nodes = pd.read_csv(directory / "users.csv", dtype=str)
    nodes = pd.concat([nodes[:1].assign(id="0"), nodes[::-1]])  # "0" sorts before every other id
    dataset = zoo.load_dataset(directory / "friendships.csv", nodes=nodes, target="churned")
    history = checkpoint.load(directory).history
    [split] = exclude_seen_rows(history, dataset, 0).dataset.splits
    assert split.to_assignments(len(nodes))[1:].tolist() == history.assignments.tolist()
    assert split.test.tolist() != dataset.splits[0].test.tolist()


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_run_of_format_1_still_opens(framework):
    (record,) = FORMAT_1.glob("*/*/*/run.json")
    model, data = zoo.load_pretrained(FORMAT_1, framework), zoo.load_dataset(FORMAT_1 / "blobs.npz")
    right = (np.argmax(model.predict(data.graph), 1) == data.labels)[data.splits[0].test]
    assert right.mean() == pytest.approx(json.loads(record.read_text())["mean"], abs=1e-6)
