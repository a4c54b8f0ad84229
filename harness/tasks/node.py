"""Predicting for the nodes of one graph, typed or not, all in one batch."""

import dataclasses
from typing import Any, NamedTuple

import jax
from jax import Array
from jraph import GraphsTuple

from harness.tasks import Forward, Score, widths_of
from harness.tasks.losses import mean_loss
from harness.tasks.metrics import compute_discrimination, f1, metric_for
from harness.training import Training
from zoo.configs import Config, Output, Preprocessing
from zoo.data.dataset import Dataset, Split
from zoo.data.preprocessing import as_seen_by, context_for, prepare
from zoo.data.scaling import Scaling
from zoo.ops import Context, take_rows
from zoo.schema import nodes_of


class NodeInputs(NamedTuple):
    graph: GraphsTuple
    context: Context | None
    labels: Array
    split: Split
    scaling: Scaling


@dataclasses.dataclass(frozen=True)
class NodeLabels:
    """How nodes are scored, however they are trained."""

    dataset: Dataset

    @property
    def metric(self) -> str:
        usual = "roc_auc" if len(self.dataset.classes) == 2 else "accuracy"
        usual = {"flags": "macro_f1", "numbers": "rmse"}.get(self.dataset.target, usual)
        return self.dataset.metric or usual

    @property
    def widths(self) -> dict[str, int]:
        return widths_of(self.dataset)

    def score_rows(self, logits: Array, labels: Array, scaling: Scaling) -> Score:
        target = self.dataset.target
        metric = metric_for(self.metric, target)(scaling.predictions(logits), labels)
        loss = mean_loss(target, logits, scaling.labels(labels))
        return Score(loss, metric, compute_discrimination(target, logits, labels))

    def details_of_rows(self, logits: Array, labels: Array) -> dict[str, Array]:
        return {"micro_f1": f1(logits, labels, macro=False)} if self.metric == "macro_f1" else {}


class NodePrediction(NodeLabels):
    def inputs(
        self, config: Config, preprocessing: Preprocessing, training: Training
    ) -> list[NodeInputs]:
        graph = prepare(as_seen_by(config, self.dataset.graph), preprocessing)
        labels, splits = jax.device_put((self.dataset.labels, self.dataset.splits))
        context = context_for(graph, config)
        scalings = (Scaling.fit(self.dataset, split.train) for split in self.dataset.splits)
        pairs = zip(splits, jax.device_put(list(scalings)), strict=True)
        return [NodeInputs(graph, context, labels, *pair) for pair in pairs]

    def loss(self, forward: Forward, inputs: NodeInputs, key: Array) -> tuple[Array, Any]:
        output, state = forward(inputs.graph, inputs.context)
        logits, labels = self._rows(output, inputs, "train")
        loss = mean_loss(self.dataset.target, logits, inputs.scaling.labels(labels))
        return loss + output.penalty, state

    def score(self, forward: Forward, inputs: NodeInputs, part: str) -> tuple[Score, Output]:
        output, _ = forward(inputs.graph, inputs.context)
        return self.score_rows(*self._rows(output, inputs, part), inputs.scaling), output

    def details(self, output: Output, inputs: NodeInputs) -> dict[str, Array]:
        return self.details_of_rows(*self._rows(output, inputs, "test"))

    def test_rows(self, output: Output, inputs: NodeInputs) -> tuple[Array, Array]:
        logits, labels = self._rows(output, inputs, "test")
        return inputs.scaling.predictions(logits), labels

    def _rows(self, output: Output, inputs: NodeInputs, part: str) -> tuple[Array, Array]:
        nodes = getattr(inputs.split, part)
        first = nodes_of(inputs.graph, *self.dataset.types).start
        return take_rows(output.logits, first + nodes), inputs.labels[nodes]
