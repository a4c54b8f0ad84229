"""Predicting for nodes in sampled batches: by their labels, or by GraphSAGE's random walks."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jraph import GraphsTuple

from harness import memory
from harness.board import MOST_POINTS
from harness.devices import Team
from harness.tasks import Forward, OnDemand
from harness.tasks.losses import mean_loss
from harness.tasks.node import NodeLabels
from harness.training import NodeTraining
from zoo import ops
from zoo.configs import Preprocessing, StackConfig
from zoo.data.dataset import Split
from zoo.data.neighbours import IndexedGraph
from zoo.data.preprocessing import preprocess_lazily
from zoo.data.sampling import NeighbourSampler, Sample
from zoo.data.scaling import Scaling
from zoo.data.tables import with_features
from zoo.data.walks import WalkSampler
from zoo.errors import InputError
from zoo.schema import nodes_of

_FEATURES_SHARE = 0.4  # of the free memory
_SPARSE_COST = 3  # of an entry in a sparse product, in those of a dense one


class SampledInputs(NamedTuple):
    train: NeighbourSampler
    validation: NeighbourSampler  # on the whole graph
    split: Split
    scaling: Scaling
    features: Any = None  # of all nodes, on every device; None if the samples carry their own


class SampledBatch(NamedTuple):
    graph: GraphsTuple
    context: ops.Context
    labels: Any  # for each target; with walks, False for padding


@dataclasses.dataclass(frozen=True)
class SampledNodes(NodeLabels):
    config: StackConfig
    training: NodeTraining
    team: Team

    @property
    def first(self) -> int:
        """The number of the first node that can have a label."""
        return nodes_of(self.dataset.graph, *self.dataset.types).start

    def inputs(self, _: Any, preprocessing: Preprocessing, __: Any) -> Sequence[SampledInputs]:
        if self.training.loss == "walks" and self.dataset.target == "numbers":
            raise InputError("loss=walks is scored by a classifier, so it needs classes.")
        index = IndexedGraph(preprocess_lazily(self.dataset.graph, preprocessing))
        resident, splits = _fits_device(index.graph.nodes), self.dataset.splits
        found = OnDemand(functools.partial(self._samplers, index, not resident), splits)
        features = (
            self.team.same(_on_device(index.graph.nodes, found[0].train)) if resident else None
        )
        return OnDemand(
            lambda number: found[number]._replace(features=features), range(len(splits))
        )

    def batch(self, sample: Sample, scaling: Scaling) -> SampledBatch:
        if self.training.loss == "walks":
            return SampledBatch(sample.graph, sample.context, sample.mask)
        labels = self.dataset.labels[(sample.targets - self.first).clip(0)]
        labels[~sample.mask] = -1 if self.dataset.target == "classes" else np.nan
        return SampledBatch(sample.graph, sample.context, scaling.labels(labels))

    def loss(self, forward: Forward, batch: SampledBatch, key: Array) -> tuple[Array, Any]:
        output, state = forward(batch.graph, batch.context)
        if self.training.loss == "walks":
            return walk_loss(output.hidden[-1], batch.labels, self.training.negatives), state
        return mean_loss(self.dataset.target, output.logits, batch.labels), state

    def shown(self, split: Split) -> np.ndarray:
        """The test nodes whose embeddings a run keeps for the projector."""
        return split.test[:: len(split.test) // MOST_POINTS + 1]

    def _samplers(self, index: IndexedGraph, carrying: bool, split: Split) -> SampledInputs:
        training = self.training
        sizes = (training.fanouts(self.config.layers), training.batch_size)
        options: dict[str, Any] = {"replace": training.replace, "rescale": self.config.sums}
        options["features"] = carrying
        held_out = self.first + np.concatenate(split[1:])
        seen = IndexedGraph(_cut_off(index.graph, held_out)) if training.inductive else index
        validation = NeighbourSampler(
            index, *sizes, targets=self.first + split.validation, **options
        )
        options |= {"shuffle": True, "parts": self.team.parts}
        if training.loss == "walks":
            options |= {"walks": training.walks, "length": training.walk_length}
            train: Any = WalkSampler(seen, *sizes, negatives=training.negatives, **options)
        else:
            train = NeighbourSampler(seen, *sizes, targets=self.first + split.train, **options)
        return SampledInputs(train, validation, split, Scaling.fit(self.dataset, split.train))


def filled(batch: Any, features: Any) -> Any:
    """A sample or a batch with its rows of `SampledInputs.features`."""
    if features is None:
        return batch
    return batch._replace(graph=with_features(batch.graph, batch.context, features))


def walk_loss(z: Array, real: Array, n_negatives: int) -> Array:
    """The mean over pairs of −log σ(zᵤ·zᵥ) − Σₙ log σ(−zᵤ·zₙ), in a `WalkSampler`'s batch."""
    negatives, u, v = z[:n_negatives], z[n_negatives:-1:2], z[n_negatives + 1 :: 2]
    losses = jax.nn.softplus(-(u * v).sum(1)) + jax.nn.softplus(u @ negatives.T).sum(1)
    return ops.batch_mean(losses, real[n_negatives + 1 :: 2])


def _fits_device(features: Any) -> bool:
    tables = jax.tree.leaves(features)
    plain = (isinstance(x, np.ndarray) and x.dtype == "f4" and x.flags.c_contiguous for x in tables)
    return all(plain) and sum(x.nbytes for x in tables) < _FEATURES_SHARE * memory.free_memory()


def _on_device(features: Any, sampler: NeighbourSampler) -> Any:
    """On CPU a mapped file is not copied. A sparse table is multiplied whole, for every batch."""
    tables, (rows, _) = jax.tree.leaves(features), sampler.shape.within(len(sampler.fanout) - 1)
    dense_cost = rows * max(table.shape[1] for table in tables) / _SPARSE_COST
    is_sparse = features.shape[0] < dense_cost and sum(map(np.count_nonzero, tables)) < dense_cost
    return jax.device_put(ops.compress(features) if is_sparse else features)


def _cut_off(graph: GraphsTuple, nodes: np.ndarray) -> GraphsTuple:
    """Without any edge of these nodes, so that no sample or walk can reach them."""
    stays = np.ones(graph.nodes.shape[0], bool)
    stays[nodes] = False
    kept = stays[graph.senders] & stays[graph.receivers]
    edges = jax.tree.map(lambda rows: rows[kept], graph[1:4])
    return GraphsTuple(graph.nodes, *edges, graph.globals, graph.n_node, np.array([kept.sum()]))
