"""Columns that reveal the target, and splits that separate copies of a row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.files import blobs, save
from zoo.data.links import message_graph
from zoo.data.splits import random_parts
from zoo.data.triples import triple_dataset

ROW_COUNT = 200
RANDOM = np.random.default_rng(0)
IS_POSITIVE = RANDOM.random(ROW_COUNT) < 0.3
NOISE = RANDOM.normal(size=ROW_COUNT)
DATES = np.array([f"2024-03-{1 + row % 28:02}" for row in range(ROW_COUNT)])
RING = {"source": np.arange(ROW_COUNT), "target": np.roll(np.arange(ROW_COUNT), 1)}


def load_nodes(columns, labels=IS_POSITIVE, **options):
    nodes = {"id": np.arange(ROW_COUNT), "noise": NOISE, "y": labels, **columns}
    return zoo.load_dataset(RING, nodes=nodes, target="y", **options)


def get_feature_columns(dataset):
    return [feature["column"] for feature in dataset.encoding["features"]["nodes"]]


LEAKS = {
    "date_of_positives": (np.where(IS_POSITIVE, DATES, ""), IS_POSITIVE, "numbers"),
    "date_of_most_positives": (
        np.where(IS_POSITIVE & (NOISE < 1.3), DATES, ""),
        IS_POSITIVE,
        "numbers",
    ),
    "date_of_rare_positives": (np.where(NOISE > 1.8, DATES, ""), NOISE > 1.8, "numbers"),
    "threshold": (NOISE + 10 * IS_POSITIVE, IS_POSITIVE, "numbers"),
    "boolean": (np.where(IS_POSITIVE, "yes", "no"), IS_POSITIVE, "numbers"),
    "category": (
        np.where(IS_POSITIVE, np.where(NOISE > 0, "a", "c"), np.where(NOISE > 0, "b", "d")),
        IS_POSITIVE,
        "categories",
    ),
    "three_classes": (np.arange(ROW_COUNT) % 3 + NOISE / 50, np.arange(ROW_COUNT) % 3, "numbers"),
    "regression": (np.exp(NOISE[::-1]), NOISE[::-1], "numbers"),
}


@pytest.mark.parametrize("case", LEAKS)
def test_column_that_determines_target_is_rejected_unless_named(case):
    values, labels, option = LEAKS[case]
    columns = {"noise": np.roll(NOISE, 7), "leak": values}
    with pytest.raises(zoo.InputError, match=f"column 'leak'.*determines.*--ignore.*--{option}"):
        load_nodes(columns, labels)
    assert get_feature_columns(load_nodes(columns, labels, ignore="leak")) == ["noise"]
    assert get_feature_columns(load_nodes(columns, labels, **{option: "leak"})) == ["noise", "leak"]


@pytest.mark.parametrize("positive_rate", [0.03, 0.5])
def test_random_and_merely_useful_columns_are_kept(positive_rate):
    random = np.random.default_rng(1)
    labels = np.arange(ROW_COUNT) < positive_rate * ROW_COUNT  # sorted, like many exports
    columns = {f"x{index}": random.normal(size=ROW_COUNT) for index in range(300)}
    columns["useful"] = NOISE + 2 * labels
    columns["sparse"] = np.where(random.random(ROW_COUNT) < 0.05, 1.5, np.nan)
    assert get_feature_columns(load_nodes(columns, labels)) == ["noise", *columns]


@pytest.mark.parametrize("leaking_table", ["nodes", "edges", "graphs"])
@pytest.mark.parametrize("target_table", ["nodes", "edges", "graphs"])
def test_target_copied_to_any_table_is_rejected(target_table, leaking_table):
    graph_ids = np.arange(ROW_COUNT)
    tables = {
        "nodes": {"graph": np.tile(graph_ids, 2), "id": np.repeat([0, 1], ROW_COUNT)},
        "edges": {"graph": graph_ids, "source": 0 * graph_ids, "target": 0 * graph_ids + 1},
        "graphs": {"graph": graph_ids},
    }
    tables[target_table]["y"] = IS_POSITIVE[tables[target_table]["graph"]]
    tables[leaking_table]["leak"] = (NOISE + 10 * IS_POSITIVE)[tables[leaking_table]["graph"]]
    with pytest.raises(zoo.InputError, match=f"{leaking_table}, column 'leak'"):
        zoo.load_dataset(tables.pop("edges"), **tables, target="y")


def test_serial_numbers_are_not_features():
    ranks = np.argsort(np.argsort(IS_POSITIVE))
    amounts = np.random.default_rng(0).choice(10**6, ROW_COUNT, replace=False)
    columns = {"row": 700 + ranks, "AccountNumber": amounts, "income": amounts}
    dataset = load_nodes(columns)
    assert get_feature_columns(dataset) == ["noise", "income"]
    assert "  left out, as ids: row, AccountNumber" in dataset.tabular.summary
    assert "row" in get_feature_columns(load_nodes(columns, numbers="row"))


@pytest.mark.parametrize("target", ["y", None])
@pytest.mark.parametrize("copy", [(4, 3), (3, 4)])
def test_split_column_that_separates_a_pair_names_both_rows(target, copy):
    edges = {name: np.append(RING[name], end) for name, end in zip(RING, copy, strict=True)}
    edges["y"] = np.append(IS_POSITIVE, True)
    edges["split"] = [*["train"] * 150, *["test"] * 51]
    with pytest.raises(zoo.InputError, match=r"row 4 \(train\) and row 200 \(test\) have the same"):
        zoo.load_dataset(edges, target=target)
    edges["split"][-1] = "train"
    assert len(zoo.load_dataset(edges, target=target).splits[0].test) == (50 if target else 100)


def test_split_column_that_separates_a_molecule_names_both_rows():
    table = {"smiles": [*("C" * size + "O" for size in range(1, 21)), "OCC"], "y": NOISE[:21]}
    table["split"] = [*["train"] * 15, *["test"] * 6]
    with pytest.raises(zoo.InputError, match=r"row 1 \(train\) and row 20 \(test\).*same molecule"):
        zoo.load_dataset(table, target="y")


@given(st.integers(0, 10_000), st.sampled_from([10, 60, 150]))
def test_sampled_triple_split_groups_pairs_and_trains_every_entity(seed, entity_count):
    random = np.random.default_rng(seed)
    rows = random.integers(0, [entity_count, 30, entity_count], (150, 3)).astype(str).tolist()
    rows += [[tail, relation, head] for head, relation, tail in rows[:50]]
    dataset = triple_dataset("facts", [rows])
    [split] = dataset.splits
    assert sorted(np.concatenate(split)) == list(range(len(dataset.labels)))
    pair_sets = [set(map(frozenset, dataset.pairs[indices].tolist())) for indices in split]
    assert all(pair_sets)
    assert sum(map(len, pair_sets)) == len(set.union(*pair_sets))
    assert len(np.unique(dataset.pairs[split.train])) == len(dataset.names)
    assert len(np.unique(dataset.labels[split.train])) == len(dataset.classes)


def test_triples_without_repeated_pairs_or_rare_entities_are_split_uniformly():
    rows = [(f"e{a}", "knows", f"e{b}") for a in range(20) for b in range(a)]
    [split] = triple_dataset("facts", [rows]).splits
    assert list(map(list, split)) == list(map(list, random_parts(190, (0.1, 0.1), 0)))


def test_triples_with_no_testable_pair_raise_input_error():
    with pytest.raises(zoo.InputError, match="entities that also occur in training"):
        triple_dataset("star", [[("hub", "has", f"leaf{index}") for index in range(50)]])


def test_degree_features_of_arrays_exclude_held_out_links(tmp_path):
    dataset = zoo.load_dataset(save(tmp_path / "edges.npz", {"edges": blobs()["edges"]}))
    for split in dataset.splits[:2]:
        graph = message_graph(dataset, split)
        degrees = np.bincount(graph.receivers, minlength=90)
        np.testing.assert_allclose(np.expm1(2 * graph.nodes[:, 0]), degrees, 1e-5)
