"""Many small graphs as one GraphsTuple, built from tables of their nodes and edges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jraph import GraphsTuple

from zoo.data.dataset import check_size, undirected
from zoo.errors import InputError


class Columns(NamedTuple):
    """Features with their names. One-hot ones are bytes, a quarter the size of float32."""

    values: np.ndarray
    names: tuple[str, ...]


def one_hot(codes: np.ndarray, names: Sequence[str]) -> Columns:
    """Each row of `codes` holds places in `names`."""
    check_size(len(codes) * len(names))
    values = np.zeros((len(codes), len(names)), np.uint8)
    np.put_along_axis(values, codes, 1, axis=1)
    return Columns(values, tuple(names))


def side_by_side(parts: Sequence[Columns]) -> Columns:
    names = tuple(name for part in parts for name in part.names)
    return Columns(np.hstack([part.values for part in parts]), names)


def join_graphs(
    owners: np.ndarray, nodes: np.ndarray, ends: np.ndarray, edges: np.ndarray | None, n_graphs: int
) -> GraphsTuple:
    """Node i is in graph `owners[i]`, and `ends` has a row per edge, in one direction or both.

    Edges are mirrored and lose their self-loops. Of a repeated one, the first's features stay.
    """
    n_nodes, order = len(owners), np.argsort(owners, kind="stable")
    if (crossing := np.flatnonzero(np.ptp(owners[ends], axis=1))).size:
        raise InputError(f"Edge number {crossing[0] + 1} joins nodes of two graphs")
    ends = np.argsort(order)[ends]
    senders, receivers = undirected(ends, n_nodes)
    if edges is not None:
        given = np.concatenate(
            [ends[:, 1] * n_nodes + ends[:, 0], ends[:, 0] * n_nodes + ends[:, 1]]
        )
        pairs, first = np.unique(given, return_index=True)
        places = pairs.searchsorted(receivers.astype(np.int64) * n_nodes + senders)
        edges = edges[first[places] % max(len(ends), 1)]
    counts = (np.bincount(of, minlength=n_graphs) for of in (owners, owners[order][receivers]))
    return GraphsTuple(nodes[order], edges, receivers, senders, None, *map(np.int32, counts))
