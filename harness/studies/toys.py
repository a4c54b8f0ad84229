"""Small, awkward datasets of every kind, on which the twins are compared."""

import dataclasses
import functools

import jraph
import numpy as np
from jraph import GraphsTuple

from zoo.data.dataset import Dataset, Split
from zoo.data.links import link_dataset
from zoo.data.triples import triple_dataset
from zoo.data.typed import typed_graph


@functools.cache
def toy(kind: str) -> Dataset:
    """`kind` is a level, or "typed"."""
    makers = {"node": _nodes, "graph": _graphs, "typed": _typed, "triple": _triples}
    return link_dataset(_nodes()) if kind == "link" else makers[kind]()


def _typed() -> Dataset:
    """Three types, of which one has no features, and a relation within one of them."""
    random, plain = np.random.default_rng(0), _nodes()
    nodes = {"tag": 6, "item": plain.graph.nodes, "user": random.normal(size=(15, 5))}
    edges = {
        ("item", "cites", "item"): np.stack([plain.graph.senders, plain.graph.receivers], 1),
        ("item", "has", "tag"): random.integers(0, [40, 6], (30, 2)),
        ("user", "likes", "item"): random.integers(0, [14, 40], (50, 2)),
    }
    return dataclasses.replace(plain, graph=typed_graph(nodes, edges), types=("item",))


def _triples() -> Dataset:
    rows = np.random.default_rng(0).integers(0, [20, 3, 20], (80, 3))
    return triple_dataset("toy", [rows.astype(str).tolist()])


def _nodes() -> Dataset:
    random = np.random.default_rng(0)
    split = Split(*np.split(np.arange(40, dtype=np.int32), [24, 32]))
    graph = _toy_graph(random, 40)
    return Dataset("toy", graph, random.integers(0, 3, 40, np.int32), ("a", "b", "c"), (split,))


def _graphs() -> Dataset:
    """Each part is one padded batch, so an epoch is a step."""
    random = np.random.default_rng(0)
    split = Split(*np.split(np.arange(10, dtype=np.int32), [6, 8]))
    graphs = jraph.batch_np([_toy_graph(random, size) for size in (5, 21, 9, 4, 12, 7, 6, 8, 8, 6)])
    labels = random.integers(0, 3, 10, np.int32)
    return Dataset("toy", graphs, labels, ("a", "b", "c"), (split,), level="graph")


def _toy_graph(random: np.random.Generator, n_nodes: int) -> GraphsTuple:
    """Directed, with a hub, a self-loop, a repeated edge and an isolated node."""
    n_edges = 4 * n_nodes
    senders, receivers = random.integers(1, n_nodes, (2, n_edges), np.int32)
    receivers[:12], senders[:3] = 1, (1, 2, 2)
    nodes, edges = (random.normal(size=s).astype("f4") for s in ((n_nodes, 12), (n_edges, 3)))
    counts = np.array([[n_nodes], [n_edges]], np.int32)
    return GraphsTuple(nodes, edges, receivers, senders, None, *counts)
