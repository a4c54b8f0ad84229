"""Batches of target nodes with sampled neighbourhoods, padded to one shape."""

import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jraph import GraphsTuple

from zoo import ops
from zoo.data import draws
from zoo.data.dataset import checked_nodes
from zoo.data.feeding import WHOLE, Parts, ahead, aligned_empty
from zoo.data.neighbours import ALL, Drawn, IndexedGraph
from zoo.data.tables import take_features
from zoo.errors import InputError
from zoo.hops import Hops

_TRIALS, _DEVIATIONS = 8, 3  # the planned shape is so far beyond the largest of so many batches
_GROWTH = 1.5  # of a size that a batch overruns all the same
_MULTIPLE = 8  # XLA vectorises a loop only if it divides evenly among threads
_THREADS = min(os.cpu_count() or 1, 8)


class Sample(NamedTuple):
    """The first rows of `graph`, and all those of a model's logits, are the targets."""

    graph: GraphsTuple
    context: ops.Context  # with `node_mask`, the whole graph's `degree`, and the nodes' `numbers`
    targets: np.ndarray  # their numbers in the whole graph; -1 for padding
    mask: np.ndarray  # for each target, False for padding


class NeighbourSampler:
    """Each pass over it is an epoch of `Sample`s, which threads prepare while you use the last.

    Each target draws `fanout[0]` of the edges into it, their senders draw `fanout[1]`, and so on;
    in a typed graph, so many of each relation. -1 takes all. A node with fewer takes each once
    or, with `replace`, draws with replacement. With `rescale`, `context.edge_weight` makes a sum
    over the drawn edges an unbiased estimate of the sum over all. Without `features`,
    `graph.nodes` is None.

    Targets are spread evenly over the fewest batches of at most `batch_size`.
    """

    def __init__(
        self,
        graph: GraphsTuple | IndexedGraph,
        fanout: Sequence[int],
        batch_size: int = 512,
        *,
        targets: Any = None,
        shuffle: bool = False,
        seed: int = 0,
        replace: bool = False,
        rescale: bool = False,
        features: bool = True,
        parts: Parts = WHOLE,
    ) -> None:
        counts = np.asarray(fanout)
        if counts.ndim != 1 or counts.dtype.kind != "i" or ((counts < 1) & (counts != -1)).any():
            raise InputError(f"fanout must list a count for each hop, or -1 for all, not {fanout}.")
        if batch_size < 1:
            raise InputError("batch_size must be 1 or more.")
        self.index = index = graph if isinstance(graph, IndexedGraph) else IndexedGraph(graph)
        self.fanout = tuple(ALL if count < 0 else min(count, ALL) for count in counts.tolist())
        targets = np.arange(index.n_nodes) if targets is None else targets
        self.targets = checked_nodes(targets, index.n_nodes)
        self.batch_size, self.shuffle, self.parts = batch_size, shuffle, parts
        self.replace, self.rescale = replace, rescale
        self._features = jax.tree.map(
            _on_host, index.graph.nodes if features else None, is_leaf=_is_sparse
        )
        self._seeds = np.random.SeedSequence(seed)

    def __len__(self) -> int:
        return -(-len(self.targets) // self.batch_size)

    def __iter__(self) -> Iterator[Sample]:
        return (own[0][0] for own in self.epoch(self._seeds.spawn(1)[0]))

    @property
    def shape(self) -> Hops:
        """That of nearly every batch."""
        return self._as_hops(self._room)

    def epoch(self, seed: Any, first: int = 0, height: int = 1) -> Iterator[list[list[Sample]]]:
        """The batches of this seed from the `first` on, `height` of one shape at a time.

        Each of this process's parts gets a list of its own.
        """
        jobs = self._jobs(seed)
        self.shape  # noqa: B018 (planned once, before the threads need it)
        groups = (jobs[start : start + height] for start in range(first, len(jobs), height))
        return ahead(self._samples, groups, _THREADS)

    def sample(self, nodes: Any, seed: int = 0) -> Sample:
        """A batch with these targets."""
        return self._samples((checked_nodes(nodes, self.index.n_nodes), seed))[0][0]

    def _batches(self, random: np.random.Generator) -> Sequence[np.ndarray]:
        order = random.permutation(self.targets) if self.shuffle else self.targets
        return np.array_split(order, len(self))

    def _shares(self, n_targets: int) -> Sequence[np.ndarray]:
        """The places in a batch of each part's targets."""
        return np.array_split(np.arange(n_targets), self.parts.count)

    def _jobs(self, seed: Any) -> list[tuple[np.ndarray, int]]:
        batches = self._batches(random := np.random.default_rng(seed))
        return list(zip(batches, random.integers(2**63, size=len(batches)).tolist(), strict=True))

    def _draw(self, targets: np.ndarray, seed: int) -> list[Drawn]:
        drawn = self.index.runs.draw(targets, self.fanout, seed, self.replace, self.rescale)
        return drawn.divided(self._shares(len(targets)))

    def _samples(self, *jobs: tuple[np.ndarray, int]) -> list[list[Sample]]:
        """The shape depends on these batches alone, so a resumed run meets the same ones."""
        batches, room = [self._draw(*job) for job in jobs], self._room
        sizes = np.array([[self._sizes(part) for part in parts] for parts in batches])
        while (short := room < sizes.max((0, 1))).any():
            room = np.where(short, _rounded(room * _GROWTH + 1), room)
        hops = self._as_hops(room)
        return [
            [
                self._padded(parts[n], own[n], hops)
                for parts, own in zip(batches, sizes, strict=True)
            ]
            for n in self.parts.own
        ]

    def _as_hops(self, room: np.ndarray) -> Hops:
        nodes, edges = np.split(room, [-len(self.fanout)])
        by_hop = nodes.reshape(len(self.fanout) + 1, -1).tolist()
        return Hops(tuple(map(tuple, by_hop)), tuple(edges.tolist()), self.index.schema)

    @functools.cached_property
    def _room(self) -> np.ndarray:
        """`_sizes` that nearly every batch fits."""
        jobs = [job for seed in range(-(-_TRIALS // len(self))) for job in self._jobs(seed)]
        trials = (jobs[n] for n in np.linspace(0, len(jobs) - 1, _TRIALS).astype(int))
        sizes = np.array([self._sizes(part) for job in trials for part in self._draw(*job)])
        return _rounded(sizes.max(0) + _DEVIATIONS * sizes.std(0))

    def _sizes(self, drawn: Drawn) -> np.ndarray:
        """The nodes of each hop and type, then the edges into each hop."""
        nodes = np.diff(drawn.ends, prepend=0)
        if self.index.schema:
            nodes = np.zeros((len(nodes), len(self.index.type_ends)), np.int64)
            draws.lay_out(drawn.nodes, drawn.ends, self.index.type_ends, nodes)
        into = drawn.receivers.searchsorted(drawn.ends[:-1].astype(np.int32))
        return np.append(nodes, np.diff(into, prepend=0))

    def _padded(self, drawn: Drawn, sizes: np.ndarray, hops: Hops) -> Sample:
        index, (n_rows, n_edges), rooms = (
            self.index,
            hops.within(len(hops.nodes)),
            np.array(hops.nodes),
        )
        firsts = rooms.cumsum().reshape(rooms.shape) - rooms
        row_of = draws.lay_out(drawn.nodes, drawn.ends, index.type_ends, firsts)

        def on_nodes(values: np.ndarray, fill: int = 0) -> Any:
            return draws.scatter(values, row_of, np.full(n_rows, fill, values.dtype))

        def on_edges(values: np.ndarray, fill: int = 0) -> np.ndarray:
            return _spread(values, sizes[-len(hops.edges) :].tolist(), hops.edges, fill)

        numbers, ends = on_nodes(drawn.nodes, -1), (drawn.receivers, drawn.senders)
        edges, weights = jax.tree.map(on_edges, (index.edge_values(drawn.edges), drawn.weights))
        graph = GraphsTuple(
            take_features(self._features, numbers, hops),
            edges,
            *(on_edges(draws.gather(row_of, end), -1) for end in ends),
            hops,
            *np.array([[n_rows], [n_edges]], np.int32),
        )
        degree = on_nodes(draws.gather(index.degree, drawn.nodes))
        context = ops.Context(on_nodes(drawn.counted), weights, degree, numbers=numbers)
        targets = numbers[: hops.within(0)[0]]
        return Sample(graph, context, targets, targets >= 0)


def _spread(values: np.ndarray, sizes: list[int], rooms: Sequence[int], fill: int) -> np.ndarray:
    """Blocks of these sizes, each padded to its room."""
    spread, read, written = aligned_empty((sum(rooms), *values.shape[1:]), values.dtype), 0, 0
    for size, room in zip(sizes, rooms, strict=True):
        spread[written : written + size] = values[read : read + size]
        spread[written + size : written + room] = fill
        read, written = read + size, written + room
    return spread


def _rounded(sizes: np.ndarray) -> np.ndarray:
    return _MULTIPLE * np.ceil(sizes / _MULTIPLE).astype(np.int64)


def _is_sparse(node: Any) -> bool:
    return isinstance(node, ops.SparseFeatures)


def _on_host(table: Any) -> Any:
    return (
        np.asarray(ops.dense(table)) if isinstance(table, jax.Array | ops.SparseFeatures) else table
    )
