"""Typed graphs for the tests."""

import numpy as np

import zoo

COUNTS = {"author": 5, "paper": 8, "venue": 3}


def library(seed=0, dtype=np.float32, reverse=True):
    """Widths 4, 6 and none. Author 0 has no edges, and paper 1 is a hub."""
    random = np.random.default_rng(seed)
    nodes = {"author": random.normal(size=(5, 4)), "paper": random.normal(size=(8, 6)), "venue": 3}
    edges = {
        ("author", "writes", "paper"): random.integers([1, 0], [5, 8], (14, 2)),
        ("paper", "cites", "paper"): [*random.integers(0, 8, (9, 2)), *((n, 1) for n in range(6))],
        ("paper", "in", "venue"): np.stack([np.arange(8), random.integers(0, 3, 8)], 1),
    }
    graph = zoo.typed_graph(nodes, edges, reverse=reverse)
    return graph._replace(nodes=graph.nodes.map(lambda table: table.astype(dtype)))


def embedded(graph, width=8, seed=0):
    """With one width for all types, as after an encoder."""
    return graph._replace(
        nodes=np.random.default_rng(seed).normal(size=(graph.nodes.shape[0], width))
    )


def matrices(graph, weights=1.0):
    """relation × receiver × sender"""
    size = graph.nodes.shape[0]
    found = np.zeros((len(graph.globals.relations), size, size))
    np.add.at(found, (graph.edges, graph.receivers, graph.senders), weights)
    return found


def types_of(graph):
    return np.arange(len(graph.globals.types)).repeat(graph.globals.counts)
