"""Versions of one dataset per task, with rows added, removed and reordered."""

from pathlib import Path
from typing import Any, NamedTuple

import networkx
import numpy as np

from tests.files import save, save_rows
from zoo.data.dataset import Dataset

ROW_COUNT = 200
_NODE_COUNT = 40
_random = np.random.default_rng(0)
_FEATURES = _random.normal(size=(ROW_COUNT, 2)).astype(np.float32)
_LABELS = _random.integers(0, 3, ROW_COUNT)
_PAIRS = _random.permutation(np.argwhere(np.triu(np.ones((_NODE_COUNT,) * 2), 1)))[:ROW_COUNT]


class Version(NamedTuple):
    """The arguments of `load_dataset`."""

    data: Any
    options: dict[str, Any]


def sample_version(task: str, seed: int, directory: Path) -> Version:
    """Write about nine tenths of the task's rows, in random order and direction."""
    random = np.random.default_rng(seed)
    rows = random.permutation(ROW_COUNT)[: random.integers(170, ROW_COUNT)]
    pairs = random.permuted(_PAIRS[rows], axis=1)
    directory = directory / f"version{seed}"
    directory.mkdir(exist_ok=True)
    return _WRITERS[task](rows, pairs, directory)


def identify_rows(task: str, dataset: Dataset, rows: np.ndarray) -> set[Any]:
    """Name rows by what the writers below put in them, without the code under test."""
    if task == "array_nodes":
        return set(dataset.graph.nodes[rows, 0].tolist())
    if task == "array_links":
        return set(map(frozenset, dataset.graph.nodes[:, 0][dataset.pairs[rows]].tolist()))
    if task in ("molecules", "graph_list"):
        return set(dataset.labels[rows, 0].tolist())
    if task == "triples":
        return set(map(frozenset, np.array(dataset.names)[dataset.pairs[rows]].tolist()))
    ids = dataset.tabular.ids
    if dataset.level in ("link", "edge"):
        sides = zip(dataset.types or ("nodes", "nodes"), dataset.pairs[rows].T, strict=True)
        return set(map(frozenset, zip(*(ids[name][side] for name, side in sides), strict=True)))
    return set(ids[{"typed_nodes": "user", "graphs": "graphs"}.get(task, "nodes")][rows])


def _node_table(rows):
    return [["id", "x", "y"], *([f"n{r}", _FEATURES[r, 0], "abc"[_LABELS[r]]] for r in rows)]


def _write_nodes(rows, _, directory, table=None):
    save_rows(directory / "nodes.csv", table or _node_table(rows))
    edges = ([f"n{a}", f"n{b}"] for a, b in zip(rows, np.roll(rows, 1), strict=True))
    save_rows(directory / "edges.csv", [["source", "target"], *edges])
    return Version(directory, {"target": "y"})


def _write_given_split(rows, pairs, directory):
    splits = ["split", *np.resize(["train", "validation", "test", "test", "test"], len(rows))]
    table = [[*row, split] for row, split in zip(_node_table(rows), splits, strict=True)]
    return _write_nodes(rows, pairs, directory, table)


def _write_typed_nodes(rows, _, directory):
    save_rows(directory / "user.csv", _node_table(rows))
    edges = ([f"n{row}", f"item{row % 7}"] for row in rows)
    save_rows(directory / "user-buys-item.csv", [["user", "item"], *edges])
    return Version(directory, {"target": "y"})


def _write_typed_links(rows, _, directory):
    edges = ([f"user{a}", f"item{b}"] for a, b in _PAIRS[rows])
    save_rows(directory / "user-buys-item.csv", [["source", "target"], *edges])
    return Version(directory, {})


def _write_edges(rows, pairs, directory):
    edges = [[a, b, "abc"[_LABELS[row]]] for row, (a, b) in zip(rows, pairs, strict=True)]
    edges += [[b, a, label] for a, b, label in edges[:30]]
    path = save_rows(directory / "edges.csv", [["source", "target", "y"], *edges])
    return Version(path, {"target": "y"})


def _write_links(_, pairs, directory):
    return Version(save_rows(directory / "edges.csv", [["source", "target"], *pairs]), {})


def _write_triples(rows, pairs, directory):
    triples = [[f"e{a}", f"r{_LABELS[r]}", f"e{b}"] for r, (a, b) in zip(rows, pairs, strict=True)]
    triples += [[tail, "inverse", head] for head, _, tail in triples[:30]]
    return Version(save_rows(directory / "facts.csv", [["head", "relation", "tail"], *triples]), {})


def _write_graphs(rows, _, directory):
    save_rows(directory / "graphs.csv", [["graph", "x", "y"], *_node_table(rows)[1:]])
    edges = ([f"n{row}", node, node + 1] for row in rows for node in range(1 + row % 3))
    save_rows(directory / "edges.csv", [["graph", "source", "target"], *edges])
    return Version(directory, {"target": "y"})


def _write_graph_list(rows, *_):
    graphs = [networkx.path_graph(2 + row % 3) for row in rows]
    for row, graph in zip(rows, graphs, strict=True):
        graph.graph["y"] = row + 0.5
        graph.nodes[0]["x"] = float(_FEATURES[row, 0])
    return Version(graphs, {"target": "y"})


def _write_molecules(rows, pairs, directory):
    table = [["smiles", "y"]]
    for row, (a, b) in zip(rows, pairs, strict=True):
        atoms = "N" + "C" * (1 + row % 15) + "O" + "C" * (1 + row // 15)
        table.append([atoms if a < b else atoms[::-1], row + 0.5])
    return Version(save_rows(directory / "molecules.csv", table), {"target": "y"})


def _write_array_nodes(rows, _, directory):
    edges = np.stack([np.arange(len(rows)), np.roll(np.arange(len(rows)), 1)], 1)
    arrays = {"x": _FEATURES[rows], "y": _LABELS[rows], "edges": edges}
    return Version(save(directory / "nodes.npz", arrays), {})


def _write_array_links(rows, pairs, directory):
    order = np.argsort(rows[:_NODE_COUNT])
    arrays = {"x": _FEATURES[order], "edges": np.argsort(order)[pairs]}
    return Version(save(directory / "links.npz", arrays), {})


_WRITERS = {
    "nodes": _write_nodes,
    "given_split": _write_given_split,
    "typed_nodes": _write_typed_nodes,
    "edges": _write_edges,
    "links": _write_links,
    "typed_links": _write_typed_links,
    "triples": _write_triples,
    "graphs": _write_graphs,
    "graph_list": _write_graph_list,
    "molecules": _write_molecules,
    "array_nodes": _write_array_nodes,
    "array_links": _write_array_links,
}
TASKS = list(_WRITERS)
