import shutil
import sys

import numpy as np
import pytest

import zoo
from tests.files import rings_and_chains, save_tu
from zoo.data import dataset, moleculenet
from zoo.data.scaling import Scaling
from zoo.data.splits import scaffold_split, stratified_folds


@pytest.fixture
def load(tmp_path):
    def load(without=(), **changes):
        tables = {k: v for k, v in (rings_and_chains() | changes).items() if k not in without}
        shutil.rmtree(tmp_path / "toy", ignore_errors=True)
        return zoo.load_dataset(save_tu(tmp_path / "toy", tables))

    return load


@pytest.mark.parametrize(
    ("name", "counts"), [("MUTAG", (188, 3371, 7442, 11)), ("freesolv", (642, 5600, 10770, 187))]
)
def test_embedded_sets_have_their_published_counts(name, counts):
    data = zoo.load_dataset(name)
    assert (
        len(data.labels),
        len(data.graph.nodes),
        len(data.graph.edges),
        len(data.features),
    ) == counts


@pytest.mark.parametrize(
    ("without", "features"),
    [
        ((), ("node label 7", "node attribute 1", "node attribute 2")),
        (("node_labels",), ("node attribute 1", "node attribute 2")),
        (("node_attributes",), ("node label 7",)),
        (("node_labels", "node_attributes"), ("degree 0", "degree 1", "degree 2")),
    ],
)
def test_nodes_get_labels_attributes_both_or_degrees(load, without, features):
    data = load(without)
    assert (data.features, data.graph.nodes.shape[1]) == (features, len(features))
    assert (data.classes, data.labels[:3].tolist()) == (("-1", "1"), [1, 0, 1])
    if len(without) == 2:
        assert data.graph.nodes[:8].argmax(1).tolist() == [2, 2, 2, 2, 1, 2, 2, 1]


def test_edges_keep_their_features_through_mirroring_merging_and_renumbering(load):
    owners = [1, 2, 1, 2, 1, *range(3, 41)]
    ends, kinds = [(5, 1), (2, 4), (4, 2), (3, 3), (1, 3), (5, 1)], [10, 20, 21, 30, 40, 50]
    tables = {"graph_indicator": owners, "A": ends, "edge_attributes": kinds}
    graph = load(["node_labels"], node_attributes=np.arange(1, 44), **tables).graph
    found = np.hstack([graph.nodes[graph.senders], graph.nodes[graph.receivers], graph.edges])
    assert found.tolist() == [
        [3, 1, 40],
        [5, 1, 10],
        [1, 3, 40],
        [1, 5, 10],
        [4, 2, 21],
        [2, 4, 20],
    ]
    assert (graph.n_node[:3].tolist(), graph.n_edge[:3].tolist()) == ([3, 2, 1], [4, 2, 0])


def test_graph_attributes_are_numbers_to_predict(load):
    data = load(["graph_labels"], graph_attributes=np.arange(40) / 4)
    assert (data.target, data.labels[5].tolist()) == ("numbers", [1.25])


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(", ", ";").replace("\n", "\n;;\n\n"),
        lambda text: text.replace(", ", "\t"),
        lambda text: text.replace(", ", "  ").rstrip(),
        lambda text: "Exported in 2026\n\nfirst,second\n" + text,
    ],
)
def test_files_as_people_save_them_in_a_zip_read_the_same(load, tmp_path, resave):
    clean = load()
    for path in list((tmp_path / "toy").iterdir()):
        path.write_bytes(resave(path.read_text()).encode())
        path.rename(path.with_name(path.name.upper()))
    (tmp_path / "toy" / "._toy_A.txt").write_bytes(b"\0\5")
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "toy")
    assert (
        zoo.load_dataset(archive).digest
        == zoo.load_dataset(tmp_path / "toy").digest
        == clean.digest
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"without": ["A"]}, "lacks a file whose name ends in _A.txt"),
        ({"A": [(0, 1)]}, "toy_A.txt has 0 in row 1, but nodes are numbered from 1 to 198"),
        ({"A": [(1, 2), (1, 9)]}, "Edge number 2 joins nodes of two graphs"),
        ({"A": []}, "toy_A.txt lists no edge"),
        ({"A": [(1, 2.5)]}, "2.5 in row 1: not a whole number"),
        ({"node_labels": [1, 2]}, "toy_node_labels.txt has 2 rows of numbers, not 198"),
        ({"node_attributes": np.full(198, np.nan)}, "nan in row 1: not a finite number"),
        ({"graph_labels": np.ones(40)}, "fewer than two classes"),
        ({"graph_labels": np.arange(41)}, "Graph 41 has a label, but no node"),
        ({"other_A": [(1, 2)]}, "several datasets"),
    ],
)
def test_a_faulty_folder_gets_its_cause(load, changes, message):
    with pytest.raises(zoo.InputError, match=f"Cannot read .*toy.*{message}"):
        load(**changes)


def test_decimal_commas_error_cells_and_oversized_files_are_refused(load, tmp_path, monkeypatch):
    load()
    (tmp_path / "toy" / "toy_node_attributes.txt").write_text("1,5;2,5\n" * 198)
    with pytest.raises(zoo.InputError, match=r"decimal point.*'1,5'"):
        zoo.load_dataset(tmp_path / "toy")
    (tmp_path / "toy" / "toy_A.txt").write_text("#REF!, 2\n2, 1")
    with pytest.raises(zoo.InputError, match="#REF!"):
        zoo.load_dataset(tmp_path / "toy")
    monkeypatch.setattr(dataset, "LARGEST", 100)
    with pytest.raises(zoo.InputError, match="the limit is"):
        zoo.load_dataset(tmp_path / "toy")


@pytest.mark.parametrize("count", [10, 57, 400])
def test_folds_test_each_graph_once_and_are_stratified(count):
    labels = np.random.default_rng(count).choice(3, count, p=[0.6, 0.3, 0.1])
    folds = stratified_folds(labels)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(count))
    for fold in folds:
        assert sorted(np.concatenate(fold)) == list(range(count))
        assert min(map(len, fold)) > 0
        assert (
            np.abs(
                np.bincount(labels[fold.test], minlength=3) - np.bincount(labels, minlength=3) / 10
            ).max()
            < 1
        )


def test_the_rarest_scaffolds_are_held_out():
    split = scaffold_split(list("aaaaaaaaaabbbbbbccde"))
    assert [part.tolist() for part in split] == [list(range(16)), [16, 17], [18, 19]]


def test_scaling_uses_training_graphs_only_and_spares_flags(load):
    numbers = np.stack([np.arange(198) % 2, np.arange(198)], axis=1)
    data = load(["graph_labels"], graph_attributes=3 * np.arange(40), node_attributes=numbers)
    scaling = Scaling.fit(data, np.array([0, 1]))  # the first 8 nodes
    np.testing.assert_allclose(scaling.nodes, [[0, 0, 3.5], [1, 1, np.arange(8).std()]])
    np.testing.assert_allclose(scaling.predictions(np.array([[-1.0], [1.0]])), [[0], [3]])


def test_smiles_get_the_features_of_ogb():
    graph, names = (
        zoo.from_smiles(["C[NH3+]", "c1ccccc1"]),
        np.array(zoo.load_dataset("freesolv").features),
    )
    assert (graph.n_node.tolist(), graph.n_edge.tolist()) == ([2, 6], [2, 12])
    assert np.flatnonzero(graph.nodes[1]).tolist() == [6, 119, 128, 142, 151, 158, 166, 170, 172]
    assert list(names[174:][graph.edges[-1] > 0]) == [
        "BondType AROMATIC",
        "Stereo STEREONONE",
        "IsConjugated True",
    ]
    with pytest.raises(zoo.InputError, match="number 2, 'C1C'"):
        zoo.from_smiles(["C", "C1C"])


def test_a_table_of_smiles_keeps_its_gaps_and_counts_what_it_leaves_out(tmp_path, capsys):
    rows = [f"{'C' * n}O,{n % 2}," for n in range(1, 9)] + ["C1CC1,,1", "what,0,0", "C1CCC1,1,0"]
    (table := tmp_path / "table.csv").write_text("\n\n".join(["smiles,a,b", *rows]))
    data = zoo.load_dataset(moleculenet.featurised(table, ["smiles", "a", "b"]))
    assert "left out 1 SMILES" in capsys.readouterr().err
    assert (data.target, data.classes, len(data.labels)) == ("flags", ("a", "b"), 10)
    np.testing.assert_array_equal(data.labels[7:], [[0, np.nan], [np.nan, 1], [1, 0]])


def test_without_rdkit_only_smiles_are_refused(monkeypatch):
    for name in ["rdkit", *(name for name in sys.modules if name.startswith("rdkit."))]:
        monkeypatch.setitem(sys.modules, name, None)
    assert zoo.load_dataset("freesolv").target == "numbers"
    with pytest.raises(zoo.InputError, match=r"gnn-zoo\[molecules\]"):
        zoo.from_smiles("C")
