"""A graph's edges by receiver, and the neighbourhoods that are drawn from them."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jraph import GraphsTuple

from zoo.data.draws import draw_places, number_senders
from zoo.errors import InputError
from zoo.schema import schema_of

ALL = 2**31 - 1  # as a fanout


class Drawn(NamedTuple):
    """Nodes hop by hop, the targets first, and edges by receiver, between places in `nodes`."""

    nodes: np.ndarray
    senders: np.ndarray
    receivers: np.ndarray
    edges: np.ndarray  # their places in the index
    weights: np.ndarray | None  # how many of the graph's edges each stands for
    ends: np.ndarray  # of each hop's nodes
    counted: np.ndarray  # False for a node that another part of the batch counts

    @property
    def hops(self) -> np.ndarray:
        return np.arange(len(self.ends), dtype=np.int16).repeat(np.diff(self.ends, prepend=0))

    def divided(self, shares: Sequence[np.ndarray]) -> list["Drawn"]:
        """For each share of the targets, by their places, all that those depend on.

        A node in several parts is counted in the first where it lies as near as in the whole.
        """
        if len(shares) == 1:
            return [self]
        index = Runs(self.receivers.searchsorted(np.arange(len(self.nodes) + 1)), self.senders)
        uncounted_at, parts = self.hops, []
        for share in shares:
            own = index.draw(share, [ALL] * (len(self.ends) - 1))
            counted = uncounted_at[own.nodes] == own.hops
            uncounted_at[own.nodes[counted]] = -1
            edges, weights = jax.tree.map(
                operator.itemgetter(own.edges), (self.edges, self.weights)
            )
            own = own._replace(edges=edges, weights=weights, counted=counted)
            parts.append(own._replace(nodes=self.nodes[own.nodes]))
        return parts


class Runs:
    """Senders in runs: one for each receiver or, given each one's `first_runs`, several."""

    def __init__(
        self, starts: np.ndarray, senders: np.ndarray, first_runs: np.ndarray | None = None
    ) -> None:
        self.senders, self._starts, self._first_runs = senders, starts, first_runs
        self._spare = list[np.ndarray]()  # working space, kept so that no draw pays for all nodes

    def draw(
        self,
        targets: np.ndarray,
        fanout: Sequence[int],
        seed: int = 0,
        replace: bool = False,
        rescale: bool = False,
    ) -> Drawn:
        """Each node draws once, at the hop where it is first met."""
        nodes, ends, found, weights = targets.astype(np.int32), [0, len(targets)], [], []
        met = self._working_space()
        for most in fanout:
            runs, owners = nodes[ends[-2] :].astype(np.intp), np.arange(*ends[-2:], dtype=np.int32)
            if self._first_runs is not None:
                sizes = self._first_runs[runs + 1] - self._first_runs[runs]
                runs, owners = _ranges(self._first_runs[runs], sizes), owners.repeat(sizes)
            firsts = self._starts[runs]
            degrees = self._starts[runs + 1] - firsts
            counts = most * (degrees > 0) if replace and most < ALL else np.minimum(degrees, most)
            places, receivers = draw_places(firsts, degrees, counts, owners, np.uint64(seed))
            nodes, senders = number_senders(nodes, self.senders, places, met)
            found.append((senders, receivers, places))
            ends.append(len(nodes))
            if rescale:
                weights.append((degrees / counts.clip(1)).astype(np.float32).repeat(counts))
        self._spare.append(met)
        edges = [
            *map(np.concatenate, zip(*found, strict=True)),
            np.hstack(weights) if rescale else None,
        ]
        return Drawn._make([nodes, *edges, np.array(ends[1:]), np.ones(len(nodes), bool)])

    def _working_space(self) -> np.ndarray:
        try:
            return self._spare.pop()
        except IndexError:  # other threads hold all that there is
            return np.zeros(
                len(self._starts if self._first_runs is None else self._first_runs), "u4"
            )


class IndexedGraph:
    """Any number of samplers can share one. Edges that are sorted by receiver are not copied."""

    def __init__(self, graph: GraphsTuple) -> None:
        self.graph, self.schema = graph, schema_of(graph)
        self.n_nodes = n_nodes = int(np.sum(graph.n_node))
        senders, receivers = _checked_ends(graph, n_nodes)
        loops = np.bincount(receivers[senders == receivers], minlength=n_nodes)
        self.type_ends = np.cumsum(self.schema.counts if self.schema else [n_nodes])
        self._order = None
        if self.schema or (receivers[1:] < receivers[:-1]).any():
            order = _stable_order(np.asarray(graph.edges)) if self.schema else None
            self._order = _stable_order(receivers, order)
            senders, receivers = senders[self._order], receivers[self._order]
        self.starts = receivers.searchsorted(np.arange(n_nodes + 1, dtype=np.int32))
        self.degree = (np.diff(self.starts) - loops).astype(np.float32)
        self.runs = Runs(self.starts, senders)
        if self.schema:
            changes = np.flatnonzero(np.diff(np.asarray(graph.edges)[self._order])) + 1
            starts = np.union1d(self.starts, changes)
            self.runs = Runs(starts, senders, starts.searchsorted(self.starts))

    def edge_values(self, places: np.ndarray) -> Any:
        """The rows of `graph.edges` for these places in the index."""
        if self.graph.edges is None:
            return None
        numbers = places if self._order is None else self._order[places]
        return jax.tree.map(lambda rows: np.asarray(rows)[numbers], self.graph.edges)


def _checked_ends(graph: GraphsTuple, n_nodes: int) -> list[np.ndarray]:
    """Numba checks no bounds."""
    if graph.nodes is not None and graph.nodes.shape[0] != n_nodes:
        raise InputError(f"n_node sums to {n_nodes}, but there are {graph.nodes.shape[0]} nodes.")
    if graph.senders is None:
        return [np.zeros(0, np.int32)] * 2
    ends = [np.asarray(graph.senders), np.asarray(graph.receivers)]
    if max(n_nodes, len(ends[0])) >= ALL:
        raise InputError(f"A graph to sample has fewer than {ALL:,} nodes, and as few edges.")
    if ends[0].shape != ends[1].shape or any(end.dtype.kind not in "iu" for end in ends):
        raise InputError("senders and receivers must be integers, and of one length.")
    for end in ends:
        if end.size and not 0 <= end.min() <= end.max() < n_nodes:
            found = f"from {end.min()} to {end.max()}"
            raise InputError(f"The graph has {n_nodes} nodes, but its edges name nodes {found}.")
    return [np.ascontiguousarray(end, np.int32) for end in ends]


def _stable_order(keys: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """`order`, sorted by its keys. NumPy sorts numbers many times as fast as it finds an order."""
    packed = (keys if order is None else keys[order]).astype(np.int64) << 32
    packed |= np.arange(len(keys), dtype=np.int32)
    packed.sort()
    return packed.astype(np.int32) if order is None else order[packed.astype(np.int32)]


def _ranges(firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.arange(sizes.sum()) + (firsts - sizes.cumsum() + sizes).repeat(sizes)
