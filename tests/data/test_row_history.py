"""No row that a model was trained or selected on is in a later test split."""

import numpy as np
import pytest

import zoo
from tests.files import as_columns, blobs, save, users
from tests.tiers import exhaustive
from tests.versions import TASKS, identify_rows, sample_version
from zoo.data.dataset import Split
from zoo.data.links import message_graph
from zoo.data.loading import load_labelled
from zoo.data.row_history import (
    RowHistory,
    exclude_seen_rows,
    record_history,
    restore_recorded_split,
)
from zoo.data.row_keys import compute_row_keys
from zoo.data.tabular.roles import roles_of

KEY_SUMS = {
    "nodes": 0x411E5BC391856F65,
    "given_split": 0x411E5BC391856F65,
    "typed_nodes": 0x3BE37F959F2B1615,
    "edges": 0x680D1EF455D58C32,
    "links": 0xE585B46274D50DDB,
    "typed_links": 0x5DF9C3A4AF22CB0D,
    "triples": 0x67E43F0B05E34205,
    "graphs": 0x5AAF9798E704978A,
    "graph_list": 0x62E47A0F3C15F5AF,
    "molecules": 0x85B79815517E89D4,
    "array_nodes": 0x8FDB4A137E32AAA0,
    "array_links": 0xCB20838D2553FC96,
}


@pytest.mark.parametrize("first_seed", [0, *map(exhaustive, range(10, 100, 10))])
@pytest.mark.parametrize("task", TASKS)
def test_chain_of_runs_never_tests_on_seen_rows(task, first_seed, tmp_path):
    history = None
    encoding = None
    seen = set()
    former_test = set()
    for seed in range(first_seed, first_seed + 3):
        data, options = sample_version(task, seed, tmp_path)
        loaded = load_labelled(data, None, None, roles_of(options), encoding)
        encoding = loaded.encoding
        dataset = loaded
        split_index = 0
        if history:
            assert identify_rows(task, loaded, loaded.splits[0].test) & seen
            dataset, split_index, _ = exclude_seen_rows(history, loaded, 0)
        split = dataset.splits[split_index]
        train, validation, test = (identify_rows(task, dataset, rows) for rows in split)
        seen |= train | validation
        assert test
        assert not test & seen
        if dataset.has_random_split and dataset.level != "link":
            assert former_test & (train | validation | test) <= test
        former_test = test
        history = RowHistory.from_bytes(record_history(dataset, split_index, history).to_bytes())
        restored = restore_recorded_split(history, loaded, split_index).splits[split_index]
        assert list(map(sorted, restored)) == list(map(sorted, split))


@pytest.mark.parametrize("task", ["links", "triples"])
def test_restored_test_pairs_are_absent_from_message_graph(task, tmp_path):
    first, second = (zoo.load_dataset(sample_version(task, s, tmp_path).data) for s in range(2))
    dataset = exclude_seen_rows(record_history(first, 0, None), second, 0).dataset
    [split] = dataset.splits
    graph = message_graph(dataset, split)
    edges = set(map(frozenset, zip(graph.senders.tolist(), graph.receivers.tolist(), strict=True)))
    assert edges == set(map(frozenset, dataset.pairs[split.train].tolist()))
    if task == "links":
        degrees = np.bincount(graph.receivers, minlength=len(graph.nodes))
        np.testing.assert_allclose(np.expm1(2 * graph.nodes[:, 0]), degrees, 1e-5)
        assert abs(2 * dataset.labels[split.test].sum() - len(split.test)) <= 4


def test_labelled_edges_stay_out_of_link_test_split(tmp_path):
    path = sample_version("edges", 0, tmp_path).data
    edges = zoo.load_dataset(path, target="y")
    links = zoo.load_dataset(path, ignore="y")
    links = exclude_seen_rows(record_history(edges, 0, None), links, 0).dataset
    seen = identify_rows("edges", edges, np.concatenate(edges.splits[0][:2]))
    assert not identify_rows("links", links, links.splits[0].test) & seen


def test_array_rows_with_changed_features_are_matched_by_index(tmp_path):
    arrays = {name: blobs()[name] for name in ("node_features", "node_labels", "edges")}
    first = zoo.load_dataset(save(tmp_path / "a.npz", arrays))
    arrays["node_features"] += 1
    arrays["node_labels"] = np.sort(arrays["node_labels"])
    second = zoo.load_dataset(save(tmp_path / "b.npz", arrays))
    [split] = exclude_seen_rows(record_history(first, 0, None), second, 0).dataset.splits
    assert split.test.tolist() == first.splits[0].test.tolist() != second.splits[0].test.tolist()


def test_given_triple_split_keeps_test_triples_that_share_a_training_pair():
    dataset = zoo.load_dataset("umls")
    [split] = dataset.splits
    leaky = Split(split.train[5:], split.validation, np.append(split.test, split.train[:5]))
    history = record_history(dataset, 0, None)
    restored = exclude_seen_rows(history, dataset.replace(splits=(leaky,)), 0)
    assert restored.dataset.splits[0].test.tolist() == split.test.tolist()
    assert "5 test rows that the checkpoint has seen are excluded" in restored.note


def test_test_split_of_only_seen_rows_raises_input_error():
    dataset = zoo.load_dataset("citeseer")
    train, validation, test = dataset.splits[0]
    swapped = dataset.replace(splits=(Split(test, validation, train),))
    with pytest.raises(zoo.InputError, match=r"selected on \d+ rows.*the test split is empty"):
        exclude_seen_rows(record_history(dataset, 0, None), swapped, 0)


def test_unrelated_ids_leave_split_unchanged(tmp_path):
    nodes, edges = map(as_columns, users())
    other = zoo.load_dataset(edges, nodes=nodes, target="churned")
    data, options = sample_version("nodes", 0, tmp_path)
    history = record_history(zoo.load_dataset(data, **options), 0, None)
    restored = exclude_seen_rows(history, other, 0)
    assert restored.dataset is other
    assert restored.split_index is None


@pytest.mark.parametrize("task", TASKS)
def test_row_keys_are_stable_across_releases(task, tmp_path):
    """Checkpoints store the keys, so a changed hash would silently forget their rows."""
    data, options = sample_version(task, 0, tmp_path)
    dataset = zoo.load_dataset(data, **options)
    rows = dataset.labels[:, 0] == 1 if dataset.level == "link" else slice(None)
    keys = np.concatenate([candidates[rows] for candidates in compute_row_keys(dataset)])
    assert int(keys.sum()) == KEY_SUMS[task]
