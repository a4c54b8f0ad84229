import gzip
import re

import networkx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.files import as_columns, blobs, save, save_rows, users
from zoo.data.links import message_graph
from zoo.data.tabular import files, structure

NODES, EDGES = users()


@pytest.fixture
def load(tmp_path):
    def read(nodes=NODES, edges=EDGES, dialect=None, **options):
        paths = [
            rows and save_rows(tmp_path / name, rows, **dialect or {})
            for name, rows in (("edges.csv", edges), ("nodes.csv", nodes))
        ]
        return zoo.load_dataset(paths[0], nodes=paths[1], **{"target": "churned"} | options)

    return read


def in_memory(nodes=NODES, edges=EDGES, **options):
    options = {"target": "churned"} | options
    return zoo.load_dataset(as_columns(edges), nodes=nodes and as_columns(nodes), **options)


def changed(rows, column, change):
    place = rows[0].index(column)
    return [rows[0], *([*r[:place], change(r[place]), *r[place + 1 :]] for r in rows[1:])]


def with_cell(rows, row, column, text):
    return [*rows[:row], changed([rows[0], rows[row]], column, lambda _: text)[1], *rows[row + 1 :]]


def with_column(rows, name, cells):
    return [[*row, str(cell)] for row, cell in zip(rows, [name, *cells], strict=True)]


def test_columns_become_features_by_the_training_rows(load):
    data = load()
    x, [split] = data.graph.nodes, data.splits
    spend = np.array([float(row[1]) for row in NODES[1:]])
    assert x.shape == (60, 5)
    expected = (spend - spend[split.train].mean()) / spend[split.train].std()
    np.testing.assert_allclose(x[:, 0], expected, atol=1e-5)
    assert x[:, 1].tolist() == [row[2] == "free" for row in NODES[1:]]
    assert x[:, 4].tolist() == [row[4] == "true" for row in NODES[1:]]
    assert data.tabular.ids["nodes"][7] == "007"
    assert (data.classes, data.labels[-5:].tolist()) == (("no", "yes"), [-1] * 5)
    assert sorted(np.concatenate(split)) == list(range(55))
    assert [abs(2 * data.labels[part].sum() - len(part)) <= 1 for part in split] == [True] * 3
    ends = {(int(a), int(b)) for row in EDGES[1:] for a, b in (row, row[::-1])}
    assert set(zip(data.graph.senders, data.graph.receivers, strict=True)) == ends


def day_first(date):
    return ".".join(date.split("-")[::-1])


SAME = {
    "tabs": {"dialect": {"delimiter": "\t"}},
    "quoted": {"dialect": {"quoting": 1, "lineterminator": "\n"}},
    "european": {
        "nodes": changed(
            changed(NODES, "spend", lambda x: x.replace(".", ",")), "joined", day_first
        ),
        "dialect": {"delimiter": ";"},
    },
    "title and gaps": {"nodes": [["Users, May"], [], *NODES[:9], [""] * 6, *NODES[9:], []]},
    "letter case": {"nodes": [[x.upper() for x in row] for row in NODES]},
    "other order": {"nodes": NODES[:1] + NODES[:0:-1], "edges": EDGES[:1] + EDGES[:0:-1]},
    "no header": {"edges": EDGES[1:]},
    "repeats": {"edges": EDGES + [row[::-1] for row in EDGES[1:]] + [["001", "001"]]},
    "currency": {"nodes": changed(NODES, "spend", "${}".format)},
    "names": {"nodes": with_column(NODES, "name", [f"user {n}" for n in range(60)])},
}


@pytest.mark.parametrize("case", SAME)
def test_tables_as_people_save_them_give_the_same(load, case):
    assert load(**SAME[case]).digest == in_memory().digest


def test_other_containers_give_the_same(tmp_path):
    frames = [pd.DataFrame(as_columns(rows)) for rows in (EDGES, NODES)]
    frames[1] = frames[1].astype({"spend": float, "joined": "datetime64[ns]"})
    graph = networkx.Graph()
    graph.add_nodes_from(
        (row[0], dict(zip(NODES[0][1:], row[1:], strict=True))) for row in NODES[1:]
    )
    graph.add_edges_from(EDGES[1:])
    networkx.write_graphml(graph, tmp_path / "a.graphml")
    networkx.write_gml(graph, tmp_path / "a.gml")
    spaced = "# Friends\n# FromNodeId ToNodeId\n" + "".join(f"{a}  {b}\n" for a, b in EDGES[1:])
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(spaced.encode()))
    for name, rows in (("edges", EDGES), ("nodes", NODES)):
        columns = {c: np.array(x, object) for c, x in as_columns(rows).items()}
        (tmp_path / "folder").mkdir(exist_ok=True)
        files.write_parquet(tmp_path / f"folder/{name}.parquet", columns)
    sources = [(graph, None), frames, (tmp_path / "a.txt.gz", frames[1])]
    sources += [(tmp_path / name, None) for name in ("a.graphml", "a.gml", "folder")]
    digests = [zoo.load_dataset(a, nodes=b, target="churned").digest for a, b in sources]
    assert digests == [in_memory().digest] * 6


FAULTS = {
    "edges.csv, row 4, column 'target': '7' is not in nodes.csv. That has '007'": {
        "edges": with_cell(EDGES, 3, "target", "7")
    },
    "row 6, column 'id': '001' is also the id of row 3": {
        "nodes": with_cell(NODES, 5, "id", "001")
    },
    "row 62, column 'id': it looks like a row of totals": {"nodes": [*NODES, ["Total", "9", "9"]]},
    "which two of source, target, column 3, column 4": {
        "edges": [[a, "knows", b, "checked"] for a, b, *_ in EDGES[1:]]
    },
    "row 3, column 'spend': 'inf' is infinite": {"nodes": with_cell(NODES, 2, "spend", "inf")},
    "row 3, column 'spend': 'much' is not a number": {
        "nodes": with_cell(NODES, 2, "spend", "much")
    },
    "can be read two ways": {"nodes": changed(NODES, "joined", lambda x: f"{x[5:7]}/03/2024")},
    "holds only one value": {"nodes": changed(NODES, "churned", lambda _: "no")},
    "nodes.csv has no rows": {"nodes": NODES[:1]},
    "It holds no data": {"edges": [[]]},
    "two columns named 'spend'": {"nodes": with_column(NODES, "Spend", range(60))},
    "There is no column 'left' for --target": {"target": "left"},
    "--target nodes.churned or edges.churned": {
        "edges": with_column(EDGES, "churned", range(len(EDGES) - 1))
    },
    "holds ids": {"target": "id"},
    "row 62: it has more fields": {
        "nodes": [*NODES, ["099", "1", "2", "free", "2024-01-01", "y", "no"]]
    },
    "'later' is not train": {"nodes": with_column(NODES, "split", ["train"] * 59 + ["later"])},
    "the limit is 20,000": {"nodes": [list(range(20_001))] * 3},
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(load, message):
    with pytest.raises(zoo.InputError, match=re.escape(message)):
        load(**FAULTS[message])


def test_an_unreadable_molecule_is_named(tmp_path):
    rows = [["SMILES", "logp"], *([f"{'C' * n}O", n / 3] for n in range(1, 21))]
    data = zoo.load_dataset(save_rows(tmp_path / "a.csv", rows), target="logp")
    assert (data.level, data.target, data.graph.n_node.sum()) == ("graph", "numbers", 230)
    with pytest.raises(zoo.InputError, match="row 22, column 'SMILES': RDKit cannot read 'C1C'"):
        zoo.load_dataset(save_rows(tmp_path / "a.csv", [*rows, ["C1C", 1]]), target="logp")


def test_a_molecule_is_not_cut_short_at_a_space():
    with pytest.raises(zoo.InputError, match="CC O"):
        zoo.from_smiles(["CC O"])


def test_a_split_column_is_honoured():
    parts = ["Test"] * 10 + ["val"] * 10 + ["train"] * 40
    [split] = in_memory(with_column(NODES, "split", parts)).splits
    assert [part.tolist() for part in split] == [[*range(20, 55)], [*range(10, 20)], [*range(10)]]


def test_the_target_decides_the_task():
    count = len(EDGES) - 1
    rated = with_column(
        with_column(EDGES, "stars", np.arange(count) % 3), "km", np.arange(count) / 7
    )
    found = [in_memory(edges=rated, target=name) for name in ("spend", "stars", "km", None)]
    kinds = [("node", "numbers"), ("edge", "classes"), ("edge", "numbers"), ("link", "flags")]
    assert [(each.level, each.target) for each in found] == kinds
    assert found[1].pair_features.shape == (count, 1)


def test_degrees_do_not_tell_the_held_out_links():
    data = in_memory(None, target=None)
    seen = message_graph(data, *data.splits)
    assert len(seen.senders) < len(data.graph.senders)
    np.testing.assert_allclose(
        np.expm1(2 * data.graph.nodes[:, 0]), np.bincount(seen.receivers), 1e-5
    )
    assert structure.without_structure(data).graph.nodes.tolist() == [[1]] * 60


def test_a_folder_of_relations_is_a_typed_graph(tmp_path):
    save_rows(tmp_path / "user.csv", NODES)
    bought = [["user", "item"], *([row[0], f"item {n % 7}"] for n, row in enumerate(NODES[1:]))]
    save_rows(tmp_path / "user-buys-item.csv", bought)
    data = zoo.load_dataset(tmp_path, target="churned")
    assert (data.types, data.graph.globals.counts) == (("user",), (7, 60))
    assert zoo.to_networkx(data).has_edge(("user", "008"), ("item", "item 1"), "buys")


def test_a_set_of_graphs_comes_back_from_networkx():
    graphs = [(networkx.path_graph, networkx.cycle_graph)[n % 2](3 + n) for n in range(12)]
    for n, graph in enumerate(graphs):
        graph.graph["shape"] = ("chain", "ring")[n % 2]
    back = zoo.to_networkx(zoo.load_dataset(graphs, target="shape"))
    assert [graph.graph["y"] for graph in back] == ["chain", "ring"] * 6
    assert all(map(networkx.is_isomorphic, graphs, back))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1), st.booleans())
def test_merged_edges_hold_the_mean_of_their_rows(rows, directed):
    ends, x = np.array(rows), np.arange(len(rows), dtype=np.float32)[:, None]
    groups = {}
    for (a, b), value in zip(rows, x[:, 0], strict=True):
        for pair in [(a, b), (b, a)][: (2 - directed) * (a != b)]:
            groups.setdefault(pair, []).append(value)
    senders, receivers, means = structure.merged_edges(ends, 10, directed, x)
    found = dict(zip(zip(senders, receivers, strict=True), means[:, 0], strict=True))
    assert found == pytest.approx({pair: np.mean(values) for pair, values in groups.items()}, 1e-5)


def test_arrays_by_other_names(tmp_path):
    arrays = blobs()
    usual = zoo.load_dataset(save(tmp_path / "a.npz", arrays))
    pyg = {
        "x": arrays["node_features"],
        "y": arrays["node_labels"],
        "edge_index": arrays["edges"].T,
    }
    masks = {f"{part}_mask": arrays[f"{part}_masks"].T for part in ("train", "val", "test")}
    assert zoo.load_dataset(save(tmp_path / "b.npz", pyg | masks)).digest == usual.digest
    assert list(map(len, *zoo.load_dataset(save(tmp_path / "c.npz", pyg)).splits)) == [54, 18, 18]
    scipy.sparse.save_npz(tmp_path / "d.npz", matrix := zoo.to_scipy(usual))
    for links in map(zoo.load_dataset, (tmp_path / "d.npz", matrix)):
        assert links.level == "link"
        assert (zoo.to_scipy(links) != matrix).nnz == 0
