"""Links, labelled edges and files of triples."""

import csv
import gzip
import shutil
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.files import blobs, save
from tests.typed import library
from zoo.data import links
from zoo.data.dataset import Dataset
from zoo.data.links import link_dataset, message_graph, numbered

FACTS = [(f"n{i:03}", ("likes", "is a")[i % 2], f"n{(i * i + 1) % 20:03}") for i in range(20)]
FACTS += [("007", "likes", "Zoë, Jr.")]


def edge_set(graph):
    return set(zip(graph.senders.tolist(), graph.receivers.tolist(), strict=True))


@given(st.integers(0, 200), st.sampled_from(["writes", "rev_writes", "cites"]))
def test_held_out_links_leave_every_relation_in_both_directions(seed, relation):
    whole = Dataset("library", library(seed), np.zeros(0), (), ())
    try:
        data = link_dataset(whole, relation)
    except zoo.InputError as error:
        assert "needs 10 or more" in str(error)
        return
    split, pairs, linked = (
        data.splits[seed % 10],
        numbered(data, data.graph),
        data.labels[:, 0] == 1,
    )
    assert sorted(np.concatenate(split)) == list(range(len(pairs)))
    assert [linked[part].mean() for part in split] == [1, 0.5, 0.5]
    held_out = pairs[np.setdiff1d(np.flatnonzero(linked), split.train)].tolist()
    gone = {*map(tuple, held_out), *((b, a) for a, b in held_out)}
    assert edge_set(message_graph(data, split)) == edge_set(whole.graph) - gone
    assert not set(map(tuple, pairs[~linked].tolist())) & edge_set(whole.graph)
    for column, end in zip(data.pairs.T, data.types, strict=True):
        assert 0 <= column.min() <= column.max() < whole.graph.globals.count(end)


def test_features_that_were_computed_from_the_links_are_left_out():
    """In IMDB an actor's words are those of their films, held-out ones included."""
    nodes = zoo.load_dataset("imdb", "link").graph.nodes
    assert [table.shape[1] for table in nodes.tables] == [1256, 1256, 0]
    nodes = zoo.load_dataset("imdb", relation="director-movie").graph.nodes
    assert [table.shape[1] for table in nodes.tables] == [1256, 0, 1256]


def test_a_graph_with_too_few_non_links_is_refused(tmp_path):
    edges = np.argwhere(np.ones((8, 8)))
    path = save(tmp_path / "full.npz", {"node_features": np.eye(8), "edges": edges})
    with pytest.raises(zoo.InputError, match="only 0 pairs without a link"):
        zoo.load_dataset(path, "link")


def test_both_directions_of_a_labelled_edge_share_their_part(tmp_path):
    arrays = blobs()
    edges = np.concatenate([arrays["edges"], arrays["edges"][:, ::-1]])
    labels = np.where(np.arange(600) % 300 < 9, np.nan, edges.sum(1))
    path = save(tmp_path / "rated.npz", arrays | {"edges": edges, "edge_labels": labels})
    data = zoo.load_dataset(path, "edge")
    assert (data.target, zoo.load_dataset(path).level) == ("numbers", "node")
    for split in data.splits:
        parts = [set(map(frozenset, data.pairs[part].tolist())) for part in split]
        assert sum(map(len, parts)) == len(set.union(*parts))
        assert sorted(np.concatenate(split)) == np.flatnonzero(~np.isnan(labels)).tolist()


def write(path, rows, before="", **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(before)
        csv.writer(file, **{"delimiter": "\t", "lineterminator": "\n"} | dialect).writerows(rows)
    return path


def named(data):
    rows = zip(data.pairs.tolist(), data.labels, strict=True)
    return [(data.names[head], data.classes[kind], data.names[tail]) for (head, tail), kind in rows]


@pytest.mark.parametrize(
    ("rows", "before", "dialect"),
    [
        (FACTS[::-1] * 2, "", {}),
        (FACTS, "\ufeff", {"delimiter": ",", "lineterminator": "\r\n"}),
        (FACTS, "", {"delimiter": " "}),
        ([("Head", "RELATION", "tail"), *FACTS], "My facts;;\n;;\n", {"delimiter": ";"}),
        ([("subject", "object", "predicate"), *((h, t, r) for h, r, t in FACTS)], "", {}),
        (
            [(), *((*row, "") for row in FACTS), ("", "", "")],
            "# made by hand\n",
            {"quoting": csv.QUOTE_ALL},
        ),
    ],
)
def test_triples_as_people_save_them(tmp_path, rows, before, dialect):
    clean = zoo.load_dataset(write(tmp_path / "clean.tsv", FACTS))
    assert sorted(named(clean)) == sorted(FACTS)
    assert (
        zoo.load_dataset(write(tmp_path / "other.CSV", rows, before, **dialect)).digest
        == clean.digest
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "holds no data"),
        ([("head", "relation", "tail")], "holds no triples"),
        (FACTS[:2], "has 2 triples"),
        ([*FACTS[:4], ("a", "b"), *FACTS[4:]], "Line 5 of bad.tsv is not three names"),
        ([*FACTS, ("a", "", "b")], "Line 22"),
        ([("drug", "effect", "illness"), *FACTS], "Line 1 of bad.tsv could be a header"),
        ([(h, t, r) for h, r, t in FACTS], "second column of bad.tsv seems to hold entities"),
    ],
)
def test_a_faulty_or_ambiguous_file_gets_its_cause(tmp_path, rows, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.load_dataset(write(tmp_path / "bad.tsv", rows))


def test_quotes_that_enclose_no_field_are_part_of_a_name(tmp_path):
    facts = [*FACTS, ('"Al" Y', "is a", '12" disc')]
    (tmp_path / "raw.tsv").write_text("\n".join(map("\t".join, facts)))
    assert sorted(named(zoo.load_dataset(tmp_path / "raw.tsv"))) == sorted(facts)


def test_accents_are_one_spelling_and_letter_case_is_mentioned(tmp_path, capsys):
    more = [("Zoe\u0308, Jr.", "likes", "N001")]
    assert len(zoo.load_dataset(write(tmp_path / "more.tsv", FACTS + more)).names) == 23
    assert "letter case, as in ('N001', 'n001')" in capsys.readouterr().err


def test_a_folder_keeps_its_split_and_only_training_triples_carry_messages(tmp_path):
    (folder := tmp_path / "facts").mkdir()
    write(folder / "Train.txt", FACTS[:15])
    write(folder / "dev.csv", FACTS[15:18], delimiter=",")
    with pytest.raises(zoo.InputError, match=r"one test\.txt"):
        zoo.load_dataset(folder)
    (folder / "test.tsv.gz").write_bytes(
        gzip.compress(write(tmp_path / "t", FACTS[18:]).read_bytes())
    )
    data = zoo.load_dataset(folder)
    assert sorted(named(data)[n] for n in data.splits[0].test) == sorted(FACTS[18:])
    train = data.pairs[data.splits[0].train].tolist()
    assert edge_set(data.graph) == {*map(tuple, train), *((t, h) for h, t in train)}
    for kind in ("zip", "gztar"):
        assert (
            zoo.load_dataset(shutil.make_archive(tmp_path / "a", kind, folder)).digest
            == data.digest
        )
    write(folder / "dev.csv", FACTS[14:18], delimiter=",")
    with pytest.raises(zoo.InputError, match=r"\('n014', 'likes', 'n017'\) is in more than one"):
        zoo.load_dataset(folder)


@pytest.mark.parametrize(
    ("name", "counts"),
    [("umls", (135, 46, 5216, 652, 661)), ("kinships", (104, 25, 8544, 1068, 1074))],
)
def test_the_embedded_knowledge_graphs_have_their_published_counts(name, counts):
    data = zoo.load_dataset(name)
    assert tuple(map(len, (data.names, data.classes, *data.splits[0]))) == counts


@given(seed=st.integers(0, 10_000), n_nodes=st.sampled_from([3, 40, 2**31 - 1]))
def test_are_among_is_membership_of_rows(seed, n_nodes):
    pairs = np.random.default_rng(seed).integers(0, n_nodes, (60, 2), np.int32)
    others = pairs[: seed % 30, ::-1]
    with mock.patch.object(links, "_IN_CACHE", 7):
        ordered, unordered = links.are_among(pairs, others), links.are_among(pairs, others, True)
    assert ordered.tolist() == [pair in others.tolist() for pair in pairs.tolist()]
    assert unordered.tolist() == [set(p) in list(map(set, others.tolist())) for p in pairs.tolist()]
