"""Pairs of graphs, by family: some that 1-WL separates, and some that it cannot."""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np
from jraph import GraphsTuple

from zoo import wl
from zoo.data.graphs import join_graphs

Pair = tuple[GraphsTuple, GraphsTuple]

LABELS = 2
_DRAWN, _NODES, _EDGES = 50, 9, 12
_SKIPS = (2, 3, 4, 5, 6, 9, 11, 12, 13, 16)  # on 41 nodes, as in Murphy et al. 2019


@functools.cache
def families() -> dict[str, list[Pair]]:
    random = np.random.default_rng(0)
    ring = np.arange(41)
    skips = [_graph([(i, (i + step) % 41) for i in ring for step in (1, skip)]) for skip in _SKIPS]
    return {
        "labelled": _separated(lambda: _rewired(random, random.integers(0, LABELS, _NODES))),
        "same size": _separated(lambda: (_graph(_edges(random)), _graph(_edges(random)))),
        "same degrees": _separated(lambda: _rewired(random, None)),
        "cycles": [(_cycles(2 * n), _cycles(n, n)) for n in range(3, 9)],
        "skip links": list(itertools.combinations(skips, 2)),
        "strongly regular": [_rook_and_shrikhande()],
        "isomorphic": [_renumbered(random) for _ in range(_DRAWN)],
    }


def _separated(draw: Callable[[], Pair]) -> list[Pair]:
    drawn: Iterator[Pair] = (draw() for _ in itertools.count())
    return list(itertools.islice((pair for pair in drawn if wl.distinguishes(*pair)), _DRAWN))


def _edges(random: np.random.Generator) -> np.ndarray:
    """A random tree, so that the graph is connected, and some more edges."""
    edges = {(int(random.integers(node)), node) for node in range(1, _NODES)}
    while len(edges) < _EDGES:
        edges.add(tuple(np.sort(random.choice(_NODES, 2, replace=False)).tolist()))
    return np.array(sorted(edges))


def _rewired(random: np.random.Generator, labels: np.ndarray | None) -> Pair:
    """Two edges swap ends, so each node keeps its label and its degree."""
    while True:
        edges = random.permutation(_edges(random))
        swapped = edges.copy()
        swapped[:2, 1] = edges[1::-1, 1]
        first, second = _graph(edges, labels), _graph(swapped, labels)
        if first.n_edge == second.n_edge:  # no loop or repeat was merged away
            return first, second


def _renumbered(random: np.random.Generator) -> Pair:
    edges, labels = _edges(random), random.integers(0, LABELS, _NODES)
    order = random.permutation(_NODES)
    return _graph(edges, labels), _graph(np.argsort(order)[edges], labels[order])


def _cycles(*lengths: int) -> GraphsTuple:
    starts = zip(np.cumsum([0, *lengths]), lengths, strict=False)
    return _graph([(start + i, start + (i + 1) % n) for start, n in starts for i in range(n)])


def _rook_and_shrikhande() -> Pair:
    def on_torus(steps: list[tuple[int, int]]) -> GraphsTuple:
        moves = itertools.product(range(4), range(4), steps)
        return _graph([(4 * x + y, 4 * ((x + a) % 4) + (y + b) % 4) for x, y, (a, b) in moves])

    return on_torus([(0, 1), (0, 2), (1, 0), (2, 0)]), on_torus([(0, 1), (1, 0), (1, 1)])


def _graph(edges: list | np.ndarray, labels: np.ndarray | None = None) -> GraphsTuple:
    owners = np.zeros(np.max(edges) + 1, int)
    nodes = np.eye(LABELS)[owners if labels is None else labels]
    return join_graphs(owners, nodes, np.array(edges), None, 1)
