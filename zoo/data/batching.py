"""Padded batches of graphs, in so few shapes that a jitted function compiles once or twice."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jraph
import numpy as np
from jraph import GraphsTuple

from zoo.data import shapes
from zoo.data.feeding import Parts, ahead
from zoo.data.shapes import Shape
from zoo.errors import InputError
from zoo.ops import Context, Positions

_PLANNED_EPOCHS = 16  # shapes hold all their batches; an epoch that needs more is drawn again
_MOST_STACKED, _NODES_PER_STACK = 16, 2**17


class Batch(NamedTuple):
    """The real graphs come first, then padding as `jraph.pad_with_graphs` lays it out."""

    graph: GraphsTuple
    context: Context  # its `node_mask` is False for padding
    labels: Any  # a row per graph, with zeros for padding; None if the loader has none
    mask: Any  # for each graph, False for padding
    index: Any  # each graph's number in the loader's data; -1 for padding


class Stack(NamedTuple):
    """Batches of one shape along a leading axis. Those after the first `length` are all padding."""

    batches: Batch
    length: int


class GraphLoader:
    """Each pass over it is an epoch of `Batch`es, which a thread prepares while you use the last.

    `graphs` is a list of GraphsTuples, or one that holds them all. `labels` has a row for each
    graph, and `positions` for each node. `subset` lists the graphs to use.

    Graphs are spread evenly over the fewest batches of at most `batch_size`. Without `shuffle`
    they keep their order.
    """

    def __init__(
        self,
        graphs: GraphsTuple | Sequence[GraphsTuple],
        batch_size: int = 32,
        *,
        labels: Any = None,
        subset: Any = None,
        positions: Positions | None = None,
        shuffle: bool = False,
        seed: int = 0,
    ) -> None:
        self._graph = graph = _as_one(graphs)
        self._labels, self._positions = jax.device_get(
            (labels if labels is None else np.asarray(labels), positions)
        )
        n_graphs = len(graph.n_node)
        self.subset = np.arange(n_graphs)[slice(None) if subset is None else np.asarray(subset)]
        if batch_size < 1 or not len(self.subset):
            raise InputError("A loader needs a graph or more, and a batch_size of 1 or more.")
        if labels is not None and len(labels) != n_graphs:
            raise InputError(f"There are {n_graphs} graphs, but {len(labels)} labels.")
        self.batch_size = batch_size
        self.shuffle = shuffle
        self._seeds = np.random.SeedSequence(seed)
        self._sizes = np.stack([graph.n_node, graph.n_edge], axis=1).astype(np.int64)
        self._starts = self._sizes.cumsum(0) - self._sizes

    def __len__(self) -> int:
        return -(-len(self.subset) // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        jobs = self._jobs(*self._seeds.spawn(1))
        for batches, length in ahead(self._assemble, ((*job, len(job[0])) for job in jobs)):
            leaves, tree = jax.tree.flatten(batches)
            yield from (
                jax.tree.unflatten(tree, [leaf[row] for leaf in leaves]) for row in range(length)
            )

    @functools.cached_property
    def shapes(self) -> tuple[Shape, ...]:
        """The numbers of graphs, nodes and edges that a batch may have, padding included."""
        return shapes.choose(self._planned_needs())

    def only(self, subset: Any) -> "GraphLoader":
        """A loader of other graphs of the same data, which it does not copy or check again."""
        other = copy.copy(self)
        other.subset = np.arange(len(self._sizes))[np.asarray(subset)]
        vars(other).pop("shapes", None)
        return other

    def stacks(self, seed: Any) -> Iterator[Stack]:
        """The epoch of this seed, several batches at a time, for a loop that runs on the device."""
        return ahead(self._assemble, ((*job, _height(job[1])) for job in self._jobs(seed)))

    def divided_stacks(self, seed: Any, parts: Parts, first: int = 0) -> Iterator[list[Stack]]:
        """`stacks` from the `first` on, each as this process's parts of it."""

        def assemble(batches: np.ndarray, whole: Shape) -> list[Stack]:
            divided, shape = shapes.divided(self._sizes, batches, whole, parts.count)
            return [self._assemble(divided[number], shape, _height(whole)) for number in parts.own]

        return ahead(assemble, self._jobs(seed)[first:])

    def empty_stack(self, shape: Shape, parts: int = 1) -> Stack:
        """To compile with."""
        return self._assemble(np.zeros((0, 0), int), shapes.part_of(shape, parts), _height(shape))

    def _jobs(self, seed: Any) -> list[tuple[np.ndarray, Shape]]:
        """An epoch's batches, in groups of one shape."""
        random, kinds = np.random.default_rng(seed), None
        while kinds is None or kinds.max() == len(self.shapes):
            batches = self._draw(random)
            kinds = shapes.smallest_fitting(self.shapes, shapes.needs(self._sizes, batches))
        order = np.argsort(kinds, kind="stable") if self.shuffle else np.arange(len(kinds))
        jobs = []
        for run in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
            shape = self.shapes[kinds[run[0]]]
            groups = np.array_split(run, -(-len(run) // _height(shape)))
            jobs += [(batches[group], shape) for group in groups]
        return [jobs[number] for number in random.permutation(len(jobs))] if self.shuffle else jobs

    def _draw(self, random: np.random.Generator) -> np.ndarray:
        if self.shuffle:
            places = shapes.dealt(self._sizes[self.subset], self.batch_size, random)
        else:
            places = shapes.in_order(len(self.subset), self.batch_size)
        return np.where(places < 0, -1, self.subset[places])

    def _planned_needs(self) -> np.ndarray:
        random, epochs = np.random.default_rng(0), _PLANNED_EPOCHS if self.shuffle else 1
        return np.vstack([shapes.needs(self._sizes, self._draw(random)) for _ in range(epochs)])

    def _assemble(self, batches: np.ndarray, shape: Shape, height: int) -> Stack:
        index = np.full((height, shape.graphs), -1, np.int32)
        index[: batches.shape[0], : batches.shape[1]] = batches
        real, graph = index >= 0, self._graph
        sizes = self._sizes[index] * real[..., None]
        spare = np.array(shape[1:]) - sizes.sum(1)
        sizes[np.arange(len(index)), real.sum(1)] = spare
        starts = sizes.cumsum(1) - sizes
        shifts = self._starts[index] - starts  # from a place in the batch to one in the data

        def per_row(values: np.ndarray, side: int) -> np.ndarray:
            return values.ravel().repeat(sizes[..., side].ravel()).reshape(len(index), -1)

        nodes, edges = (
            np.where(per_row(real, side), per_row(shifts[..., side], side) + np.arange(count), -1)
            for side, count in enumerate(shape[1:])
        )
        # Spare edges are loops, shared out among the spare nodes so that no degree is huge.
        loops = shape.nodes - 1 - np.arange(shape.edges) % spare[:, :1]
        shift = per_row(shifts[..., 0], 1)
        senders, receivers = (
            np.where(edges < 0, loops, end - shift).astype(np.int32)
            for end in _take((graph.senders, graph.receivers), edges)
        )
        features = _take(graph.nodes, nodes), _take(graph.edges, edges)
        counts = np.moveaxis(sizes, 2, 0).astype(np.int32, order="C")
        padded = GraphsTuple(*features, receivers, senders, _take(graph.globals, index), *counts)
        numbers: Any = nodes.astype(np.int32)
        context = Context(numbers >= 0, positions=_take(self._positions, nodes), numbers=numbers)
        return Stack(Batch(padded, context, _take(self._labels, index), real, index), len(batches))


def share_shapes(loaders: Sequence[GraphLoader]) -> None:
    """Give several loaders the same shapes, so that one compiled function serves them all."""
    common = shapes.choose(np.vstack([loader._planned_needs() for loader in loaders]))
    for loader in loaders:
        loader.shapes = common


def _as_one(graphs: GraphsTuple | Sequence[GraphsTuple]) -> GraphsTuple:
    def with_edges(graph: GraphsTuple) -> GraphsTuple:
        none = np.zeros(0, np.int32)
        return graph._replace(senders=none, receivers=none) if graph.senders is None else graph

    if not isinstance(graphs, GraphsTuple):
        if not len(graphs):
            raise InputError("A loader needs a graph or more.")
        graphs = jraph.batch_np([with_edges(graph) for graph in jax.device_get(list(graphs))])
    graph = with_edges(jax.device_get(graphs))
    n_nodes, n_edges = np.sum(graph.n_node), np.sum(graph.n_edge)
    for count, arrays in ((n_nodes, graph.nodes), (n_edges, graph[1:4])):
        if any(len(array) != count for array in jax.tree.leaves(arrays)):
            raise InputError(
                f"n_node and n_edge sum to {n_nodes} and {n_edges}, unlike the arrays."
            )
    last = np.cumsum(graph.n_node).repeat(graph.n_edge)
    first = last - np.repeat(graph.n_node, graph.n_edge)
    for end in (graph.senders, graph.receivers):
        if (outside := np.flatnonzero((end < first) | (end >= last))).size:
            raise InputError(
                f"Edge {outside[0]} names a node outside the graph that n_edge puts it in."
            )
    return graph


def _height(shape: Shape) -> int:
    return min(max(_NODES_PER_STACK // shape.nodes, 1), _MOST_STACKED)


def _take(arrays: Any, rows: np.ndarray) -> Any:
    """Those rows of each array, with zeros for -1."""

    def take(array: np.ndarray) -> np.ndarray:
        if not len(array):
            return np.zeros((*rows.shape, *array.shape[1:]), array.dtype)
        taken = array.take(rows, axis=0)
        taken[rows < 0] = 0
        return taken

    return jax.tree.map(take, arrays)
