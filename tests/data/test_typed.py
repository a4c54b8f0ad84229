"""The builder, metapaths, and the published formats of typed graphs."""

import dataclasses
import gzip
import hashlib
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.typed import COUNTS, library, matrices
from zoo import ops
from zoo.data import metapaths, typed_sources
from zoo.data.catalogue import SOURCES
from zoo.data.typed import edges_of

WRITES = ("author", "writes", "paper")


def test_nodes_go_type_by_type_and_each_relation_has_an_inverse():
    graph = zoo.typed_graph(
        {"author": 2, "paper": np.ones((3, 4))}, {WRITES: [(1, 2), (0, 0), (1, 2)]}
    )
    assert graph.globals.relations == (WRITES, ("paper", "rev_writes", "author"))
    edges = np.stack([graph.senders, graph.edges, graph.receivers], 1).tolist()
    assert edges == [[0, 0, 2], [1, 0, 4], [2, 1, 0], [4, 1, 1]]
    assert (graph.globals.nodes("Paper"), graph.n_node.tolist()) == (slice(2, 5), [5])
    assert ops.dense(graph.nodes).tolist() == [
        [1, 0] + [0] * 4,
        [0, 1] + [0] * 4,
        *[[0, 0] + [1] * 4] * 3,
    ]


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (
            {},
            {WRITES: [(0, 0), (1, 8)]},
            r"Edge 1 of author-writes-paper is \[1, 8\].*paper.*0 to 7",
        ),
        ({}, {WRITES: [(-1, 0)]}, "type author are numbered from 0 to 4"),
        ({}, {WRITES: [(0.5, 0)]}, "author-writes-paper must be whole numbers"),
        ({}, {WRITES: [(0, 1, 2), (0, 1, 2)]}, r"shape \(edges, 2\), not \(2, 3\)"),
        ({}, {("author", "at", "school"): [(0, 0)]}, "names the type 'school'"),
        ({}, {"writes": [(0, 0)]}, "A relation is"),
        ({}, {WRITES: [], ("paper", "rev_writes", "author"): []}, "given already"),
        ({"paper": np.full((8, 2), np.nan)}, {WRITES: []}, "Type paper: Feature 0 of node 0"),
        ({"a-b": 1}, {WRITES: []}, "without - or a comma"),
    ],
)
def test_what_breaks_the_schema_is_named(nodes, edges, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.typed_graph(COUNTS | nodes, edges)


def test_a_relation_is_found_by_any_spelling_that_is_its_own():
    schema = library().globals
    assert {schema.find(text) for text in ("Writes", "author-paper", "author-writes-paper")} == {
        WRITES
    }
    with pytest.raises(zoo.InputError, match="could be any of: paper-cites-paper, paper-rev_cites"):
        schema.find("paper-paper")


@given(st.integers(0, 1000))
def test_a_metapath_is_the_binarised_product_of_its_steps(seed):
    graph = library(seed)
    writes, cites, venue, written, cited, holds = matrices(graph)
    walks = {
        "author-paper-author": written @ writes,
        "author-paper-venue-paper-author": written @ holds @ venue @ writes,
        "author-paper-cites-paper-author": written @ cites @ writes,
        "Author-paper-paper-author": written @ (cites + cited) @ writes,
    }
    found = zoo.metapath_graph(graph, list(walks))
    assert found.nodes.types == ("author",)
    np.testing.assert_array_equal(matrices(found), np.array(list(walks.values()))[:, :5, :5] > 0)


def test_metapaths_are_found_from_the_schema():
    schema = library().globals
    assert zoo.find_metapaths(schema, "author") == [
        "author-paper-author",
        "author-paper-venue-paper-author",
    ]
    assert zoo.find_metapaths(schema, "paper") == [
        "paper-paper",
        "paper-author-paper",
        "paper-venue-paper",
    ]
    with pytest.raises(zoo.InputError, match="No metapath leads from venue"):
        zoo.find_metapaths(library(reverse=False).globals, "venue")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("author-venue", "the step author-venue"),
        ("author-papr", "Did you mean 'paper'"),
        ("author", "must start"),
    ],
)
def test_a_metapath_that_the_schema_lacks_is_refused(text, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.metapath_graph(library(), [text])


def test_too_dense_a_metapath_is_refused_with_its_size(monkeypatch):
    def star(count):
        return zoo.typed_graph(
            {"a": count, "hub": 1}, {("a", "to", "hub"): [(n, 0) for n in range(count)]}
        )

    with pytest.raises(zoo.InputError, match="a-hub-a would have about 2,500,000,000 edges"):
        zoo.metapath_graph(star(50_000), ["a-hub-a"])
    monkeypatch.setattr(metapaths, "MOST_EDGES", 100**2)
    assert zoo.metapath_graph(star(100), ["a-hub-a"]).n_edge == 100**2
    with pytest.raises(zoo.InputError, match="10,201 edges"):
        zoo.metapath_graph(star(101), ["a-hub-a"])


def test_the_embedded_imdb_has_its_published_counts():
    data = zoo.load_dataset("imdb")
    assert (data.graph.globals.counts, data.graph.n_edge) == ((4661, 2270, 5841), 37_288)
    assert np.bincount(data.labels[data.splits[0].train]).tolist() == [100, 100, 100]
    assert [len(part) for part in data.splits[0]] == [300, 300, 2339]


def serve(monkeypatch, tmp_path, name):
    """The files under tmp_path/name become that dataset's."""
    files = {
        p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in (tmp_path / name).iterdir()
    }
    monkeypatch.setitem(SOURCES, name, dataclasses.replace(SOURCES[name], files=files))
    monkeypatch.setenv("ZOO_DATA", str(tmp_path))
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("last", ["1", "1,0"])
def test_hgb_is_parsed_once_and_again_if_the_cache_rots(tmp_path, monkeypatch, last):
    info = {
        "node.dat": {"node type": {"0": "movie", "1": "keyword"}},
        "link.dat": {"link type": {"0": {"start": 0, "end": 1}, "1": {"start": "1", "end": "0"}}},
        "label.dat": {"node type": {"0": {"0": "Drama", "1": "Comedy"}}},
    }
    files = {
        "info.dat": json.dumps(info),
        "node.dat": "".join(f"{n}\tA film\t0\t{n},0,0.5\n" for n in range(8))
        + "8\tsea\t1\n9\tsky\t1\n",
        "link.dat": "3\t9\t0\t1.0\n9\t3\t1\t1.0\n",
        "label.dat": "".join(f"{n}\t\t0\t{n % 2}\n" for n in range(5)),
        "label.dat.test": f"6\t\t0\t{last}\n",
    }
    (tmp_path / "hgb_imdb").mkdir()
    with zipfile.ZipFile(tmp_path / "hgb_imdb/IMDB.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(f"IMDB/{name}", text)
    serve(monkeypatch, tmp_path, "hgb_imdb")
    data = zoo.load_dataset("hgb_imdb")
    assert (data.graph.nodes["movie"][7].tolist(), data.graph.nodes["keyword"].shape) == (
        [7, 0, 0.5],
        (2, 0),
    )
    assert edges_of(data.graph, data.graph.globals.find("keyword-movie")).tolist() == [[1, 3]]
    assert data.labels[6].tolist() == (1 if last == "1" else [1, 1])
    assert [len(part) for part in data.splits[3]] == [4, 1, 1]

    with monkeypatch.context() as patch:
        patch.setattr(typed_sources.zipfile, "Path", None)
        assert zoo.load_dataset("hgb_imdb").digest == data.digest
    (cached,) = (tmp_path / "cache/typed").iterdir()
    cached.write_bytes(cached.read_bytes()[:99])
    assert zoo.load_dataset("hgb_imdb").digest == data.digest


def test_an_rdf_graph_keeps_its_literals_as_nodes(tmp_path, monkeypatch):
    (folder := tmp_path / "rdf_aifb").mkdir()
    lines = [f'<p{n}> <x#name> "Two words # {n % 2}" .' for n in range(12)] + [
        "<p0> <x#knows> _:b .",
        "",
    ]
    (folder / "aifb_stripped.nt.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    for part, people in (("training", range(10)), ("test", (10, 11))):
        rows = "".join(f"p{n}\t{n}.0\tgroup#{n % 2}\n" for n in people)
        (folder / f"{part}Set.tsv").write_text(f"person\tid\tlabel\n{rows}")
    serve(monkeypatch, tmp_path, "rdf_aifb")
    data = zoo.load_dataset("rdf_aifb")
    assert (data.graph.n_node, data.graph.n_edge, data.classes) == (15, 26, ("group#0", "group#1"))
    assert [each.name for each in data.graph.globals.relations[:2]] == ["x#knows", "x#name"]
    assert data.labels[data.splits[0].test].tolist() == [0, 1]
