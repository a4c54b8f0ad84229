"""Exact outputs on a graph of any size: one layer at a time, and a run of nodes at a time."""

import dataclasses
import functools
import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jraph import GraphsTuple

from zoo import ops
from zoo.cache import cache_folder
from zoo.configs import StackConfig
from zoo.data.neighbours import IndexedGraph
from zoo.data.sampling import NeighbourSampler, Sample
from zoo.data.tables import take_rows
from zoo.precision import use_full_precision
from zoo.stacking import inner_layers
from zoo.twins import make_twin
from zoo.weights import Weights, flatten, nest

_NUMBERS_AT_ONCE = 2**22  # in the rows that a run reads
_MOST_HELD = 2**30  # bytes; a larger layer goes to a temporary file


class Layerwise:
    """For a config without a `sampling_obstacle`."""

    def __init__(self, config: StackConfig, framework: str) -> None:
        self._config = config
        self._twin = make_twin(dataclasses.replace(config, unroll=config.layers), framework)
        self._run = jax.jit(self._next_layer)

    def __call__(
        self, weights: Weights, index: IndexedGraph, nodes: np.ndarray
    ) -> list[np.ndarray]:
        """The logits and the embeddings of these nodes."""
        model = self._twin.from_weights(jax.device_put(_unrolled(self._config, weights)))
        layers = list[Any]()
        for needed in _needed(index, nodes, self._config.layers):
            width = max(self._config.hidden, 0 if layers else _widest(index.graph.nodes))
            sweep = _Sweep(
                index, needed, _NUMBERS_AT_ONCE // width, layers, self._reads_input(layers)
            )
            found = _Rows(index.n_nodes, len(needed))
            for sample in sweep:
                outputs = self._run(model, sample.graph, sample.context)
                found.add(
                    sample.targets[sample.mask], [np.asarray(x)[sample.mask] for x in outputs]
                )
            layers = [*(layers if self._reads_all else [None] * len(layers)), found]
        return layers[-1].in_order(nodes)

    @property
    def _reads_all(self) -> bool:
        return self._config.jumping != "none" or any(s.reads_all for s in self._config.blocks())

    def _reads_input(self, done: Sequence[Any]) -> bool:
        stage = self._config.blocks()[len(done)]
        return not done or "initial" in stage.takes

    @use_full_precision()
    def _next_layer(self, model: Any, graph: GraphsTuple, context: ops.Context) -> list[jax.Array]:
        done = len(context.hidden or ())
        if graph.nodes is None:  # XLA drops all that would read these
            shape = (len(context.numbers), self._config.in_features)  # type: ignore[arg-type]
            graph = graph._replace(nodes=jax.numpy.zeros(shape, "f4"))
        output, _ = self._twin.apply(*model, graph, context)
        if done + 1 < self._config.layers:
            return [output.hidden[done]]
        return [output.logits, inner_layers(output)[-1][: len(output.logits)]]


class _Sweep(NeighbourSampler):
    """Runs of nodes with all their neighbours: `batch_size` edges and nodes, or one hub."""

    def __init__(
        self, index: IndexedGraph, nodes: np.ndarray, size: int, layers: Any, reads_input: bool
    ) -> None:
        super().__init__(index, [-1], max(size, 1), targets=nodes, features=reads_input)
        self._layers = layers

    def __len__(self) -> int:
        return len(self._runs)

    def _batches(self, random: np.random.Generator) -> Sequence[np.ndarray]:
        return self._runs

    @functools.cached_property
    def _runs(self) -> list[np.ndarray]:
        totals, cuts = np.append(0, (np.diff(self.index.starts)[self.targets] + 1).cumsum()), [0]
        while cuts[-1] < len(self.targets):
            fitting = totals.searchsorted(totals[cuts[-1]] + self.batch_size, "right") - 1
            cuts.append(max(int(fitting), cuts[-1] + 1))
        return np.split(self.targets, cuts[1:-1])

    @functools.cached_property
    def _room(self) -> np.ndarray:
        """Runs differ more than random batches do, but the worst is known."""
        index, most = self.index, max(map(len, self._runs))
        counts = np.diff(index.type_ends, prepend=0)
        edges = min(self.batch_size, int(np.diff(index.starts)[self.targets].sum()))
        wanted = np.isin(
            np.arange(len(counts)), index.type_ends.searchsorted(self.targets, "right")
        )
        nodes = np.minimum([[most], [edges]], counts[None])
        return np.concatenate([nodes[0] * wanted, nodes[1], [edges]])

    def _padded(self, *arguments: Any) -> Sample:
        graph, context, *rest = super()._padded(*arguments)
        numbers: Any = context.numbers
        hidden = tuple(layer and layer.take(numbers) for layer in self._layers)
        return Sample._make([graph, context._replace(hidden=hidden), *rest])


class _Rows:
    """Tables with a row for some of the nodes, filled in any order."""

    def __init__(self, n_nodes: int, count: int) -> None:
        self._places = np.full(n_nodes + 1, -1, np.int32)  # the last is that of padding
        self._count, self._filled, self._stores = count, 0, list[_Store]()

    def add(self, nodes: np.ndarray, rows: Sequence[np.ndarray]) -> None:
        self._stores = self._stores or [_Store(self._count, each) for each in rows]
        self._places[nodes] = self._filled + np.arange(len(nodes))
        self._filled += len(nodes)
        for store, each in zip(self._stores, rows, strict=True):
            store.append(each)

    def take(self, nodes: np.ndarray) -> np.ndarray:
        return take_rows(self._stores[0].table, self._places[nodes])

    def in_order(self, nodes: np.ndarray) -> list[np.ndarray]:
        places = self._places[nodes]
        same = np.array_equal(places, np.arange(self._count))
        return [store.table if same else store.table[places] for store in self._stores]


class _Store:
    """Written with calls, not through the map: a full disk is then an error, and no crash."""

    def __init__(self, count: int, like: np.ndarray) -> None:
        self._shape, self._dtype, self._filled = (count, like.shape[1]), like.dtype, 0
        self._file: Any = None
        self._lock = threading.Lock()
        if count * like[0].nbytes > _MOST_HELD:
            (folder := cache_folder("layers")).mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def append(self, rows: np.ndarray) -> None:
        if self._file:
            self._file.write(rows.data)
        else:
            self.table[self._filled : self._filled + len(rows)] = rows
        self._filled += len(rows)

    @property
    def table(self) -> np.ndarray:
        with self._lock:  # prefetch threads read it, and `cached_property` has no lock
            return self._table

    @functools.cached_property
    def _table(self) -> np.ndarray:
        if not self._file:
            return np.empty(self._shape, self._dtype)
        with self._file:  # the map keeps the space until it is let go
            self._file.flush()
            return np.memmap(self._file, self._dtype, "r", shape=self._shape)


def _needed(index: IndexedGraph, nodes: np.ndarray, layers: int) -> Iterator[np.ndarray]:
    """For each layer, the nodes whose output there the wanted ones depend on."""
    masks = [np.zeros(index.n_nodes, bool)]
    masks[0][nodes] = True
    for _ in range(layers - 1):
        masks.append(masks[-1].copy())
        masks[-1][index.runs.senders[masks[-2].repeat(np.diff(index.starts))]] = True
    return map(np.flatnonzero, reversed(masks))


def _widest(features: Any) -> int:
    tables = features.tables if isinstance(features, ops.TypedFeatures) else [features]
    return max(table.shape[1] for table in tables)


def _unrolled(config: StackConfig, weights: Weights) -> Weights:
    """With a block for each step of the stack's scan, if it has one."""
    if len(config.stages()) == config.layers:
        return weights
    flat, last = Weights(), config.layers - 1
    for name, array in flatten(weights).items():
        if "/blocks_1/" in name:
            flat |= {name.replace("_1/", f"_{n}/", 1): array[n - 1] for n in range(1, last)}
        else:
            flat[name.replace("/blocks_2/", f"/blocks_{last}/")] = array
    return nest(flat)
