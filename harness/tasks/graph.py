"""Predicting classes, numbers or flags for whole graphs, in batches."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from harness.tasks import Forward, Score, metrics, widths_of
from harness.tasks.losses import mean_loss
from harness.training import Training
from zoo.configs import Preprocessing, StackConfig
from zoo.data.batching import Batch, GraphLoader, share_shapes
from zoo.data.dataset import Dataset, Split
from zoo.data.preprocessing import positions_for, preprocess
from zoo.data.scaling import Scaling
from zoo.errors import InputError

_METRICS = {"classes": "accuracy", "flags": "roc_auc", "numbers": "rmse"}


class GraphInputs(NamedTuple):
    train: GraphLoader
    validation: GraphLoader
    test: GraphLoader
    scaling: Scaling


@dataclasses.dataclass(frozen=True)
class GraphPrediction:
    dataset: Dataset

    @property
    def metric(self) -> str:
        return self.dataset.metric or _METRICS[self.dataset.target]

    @property
    def widths(self) -> dict[str, int]:
        return widths_of(self.dataset) | {"largest_graph": int(self.dataset.graph.n_node.max())}

    def inputs(
        self, config: StackConfig, preprocessing: Preprocessing, training: Training
    ) -> list[GraphInputs]:
        """All splits share their shapes, and so their compiled programs."""
        dataset = dataclasses.replace(
            self.dataset, graph=preprocess(self.dataset.graph, preprocessing)
        )
        graph, splits = dataset.graph, dataset.splits
        if training.protocol == "gin":
            if not dataset.folds:
                raise InputError(
                    f"protocol=gin needs folds, and {dataset.name} has one fixed split."
                )
            splits = tuple(
                Split(np.union1d(*split[:2]), split.test, split.test) for split in splits
            )
        for split in splits:
            self._check_scorable(split)
        options: dict[str, Any] = {
            "labels": dataset.labels,
            "positions": positions_for(graph, config),
        }
        everyone = GraphLoader(graph, training.batch_size, shuffle=True, **options)
        found = [
            GraphInputs._make([*map(everyone.only, split), Scaling.fit(dataset, split.train)])
            for split in splits
        ]
        share_shapes([each.train for each in found])
        share_shapes([loader for each in found for loader in (each.validation, each.test)])
        return found

    def scaled(self, batch: Batch, scaling: Scaling) -> Batch:
        graph, labels = scaling.features(batch.graph), scaling.labels(batch.labels)
        return batch._replace(graph=graph, labels=labels)

    def loss(self, forward: Forward, batch: Batch, key: Array) -> tuple[Array, Any]:
        output, state = forward(batch.graph, batch.context)
        labels = self._known(batch.labels, batch.mask)
        return mean_loss(self.dataset.target, output.logits, labels) + output.penalty, state

    def score(self, logits: Array, labels: Array, mask: Array, scaling: Scaling) -> Score:
        """Of the graphs in `mask`. The loss is on standardised numbers, and the metric is not."""
        labels = self._known(labels, mask)
        metric = metrics.metric_for(self.metric, self.dataset.target)(
            scaling.predictions(logits), labels
        )
        loss = mean_loss(self.dataset.target, logits, scaling.labels(labels))
        discrimination = metrics.compute_discrimination(self.dataset.target, logits, labels)
        return Score(loss, metric, discrimination)

    def _known(self, labels: Array, mask: Array) -> Array:
        if self.dataset.target == "classes":
            return jnp.where(mask, labels, -1)
        return jnp.where(mask[:, None], labels, jnp.nan)

    def _check_scorable(self, split: Split) -> None:
        for name, part in split._asdict().items():
            labels = self.dataset.labels[part]
            both = ((labels == 0).any(0) & (labels == 1).any(0)).any()
            if np.isnan(labels).all() or (self.dataset.target == "flags" and not both):
                raise InputError(
                    f"The {name} part of {self.dataset.name} has too few labels to score."
                )
