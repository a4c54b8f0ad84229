"""Predicting for pairs of nodes: whether they are linked, or the label of their edge."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jraph import GraphsTuple

from harness.tasks import Forward, OnDemand, Score, metrics, widths_of
from harness.tasks.losses import mean_loss
from zoo import ops
from zoo.configs import Config, Output, Pairs, Preprocessing
from zoo.data.dataset import Dataset, Split
from zoo.data.links import known_answers, message_graph, numbered
from zoo.data.preprocessing import as_seen_by, context_for, prepare
from zoo.data.scaling import Scaling
from zoo.errors import InputError
from zoo.schema import sides_of

_HITS = (10, 50, 100)


class Part(NamedTuple):
    pairs: Pairs
    labels: Array


class PairInputs(NamedTuple):
    graph: GraphsTuple
    context: ops.Context | None
    train: Part
    validation: Part
    test: Part
    scaling: Scaling
    known: ops.Known  # each node's training links


@dataclasses.dataclass(frozen=True)
class EdgePrediction:
    """Classes or numbers, for edges that are in the graph."""

    dataset: Dataset

    @property
    def metric(self) -> str:
        if self.dataset.target == "numbers":
            return "rmse"
        return "roc_auc" if len(self.dataset.classes) <= 2 else "accuracy"

    @property
    def widths(self) -> dict[str, int]:
        return widths_of(self.dataset)

    def inputs(self, config: Config, preprocessing: Preprocessing, _: Any) -> Sequence[PairInputs]:
        """Each split has its own graph and encodings, so it is prepared when it is first used."""
        prepared = functools.partial(self._prepare, config, preprocessing)
        return OnDemand(prepared, self.dataset.splits)

    def loss(self, forward: Forward, inputs: PairInputs, key: Array) -> tuple[Array, Any]:
        output, state = forward(inputs.graph, inputs.context, pairs=inputs.train.pairs)
        return self._loss(output.logits, inputs.train, inputs.scaling) + output.penalty, state

    def score(self, forward: Forward, inputs: PairInputs, part: str) -> tuple[Score, Output]:
        own: Part = getattr(inputs, part)
        output, _ = forward(inputs.graph, inputs.context, pairs=own.pairs)
        measure = metrics.metric_for(self.metric, self.dataset.target)
        metric = measure(inputs.scaling.predictions(output.logits), own.labels)
        loss = self._loss(output.logits, own, inputs.scaling)
        discrimination = metrics.compute_discrimination(
            self.dataset.target, output.logits, own.labels
        )
        return Score(loss, metric, discrimination), output

    def details(self, output: Output, inputs: PairInputs) -> dict[str, Array]:
        return {}

    def test_rows(self, output: Output, inputs: PairInputs) -> tuple[Array, Array]:
        return inputs.scaling.predictions(output.logits), inputs.test.labels

    def _loss(self, logits: Array, part: Part, scaling: Scaling) -> Array:
        return mean_loss(self.dataset.target, logits, scaling.labels(part.labels))

    def _prepare(self, config: Config, preprocessing: Preprocessing, split: Split) -> PairInputs:
        dataset = self.dataset
        for name, rows in split._asdict().items():
            if len(dataset.classes) == 2 and np.ptp(dataset.labels[rows]) == 0:
                raise InputError(
                    f"The {name} part of {dataset.name} holds only one of its classes."
                )
        graph = prepare(as_seen_by(config, message_graph(dataset, split)), preprocessing)
        pairs = numbered(dataset, graph)
        whole = Part._make([Pairs._make([*pairs.T, None, dataset.pair_features]), dataset.labels])
        parts = [jax.tree.map(operator.itemgetter(rows), whole) for rows in split]
        links = np.concatenate([pairs[split.train], pairs[split.train, ::-1]])
        known = known_answers(links[:, 0], links[:, 1], np.arange(graph.nodes.shape[0]))
        rest = jax.device_put((*parts, Scaling.fit(dataset, split.train), known))
        return PairInputs(graph, context_for(graph, config), *rest)


@dataclasses.dataclass(frozen=True)
class LinkPrediction(EdgePrediction):
    """Links against non-links, which training draws afresh at each step."""

    negatives: int = 1  # for each link

    def loss(self, forward: Forward, inputs: PairInputs, key: Array) -> tuple[Array, Any]:
        """It estimates GAE's loss on all pairs but loops: links and the others weigh half each."""
        links, drawn, wanted = inputs.train.pairs, *self.draw(inputs, key)
        pairs = Pairs(*(jnp.append(a, b) for a, b in zip(links[:2], drawn[:2], strict=True)))
        output, state = forward(inputs.graph, inputs.context, pairs=pairs)
        positive, negative = jnp.split(output.logits[:, 0], [len(links.senders)])
        wrongly_for = jax.nn.softplus(negative).sum(where=wanted) / wanted.sum().clip(1)
        return (jax.nn.softplus(-positive).mean() + wrongly_for) / 2 + output.penalty, state

    def draw(self, inputs: PairInputs, key: Array) -> tuple[Pairs, Array]:
        """Pairs of the right types, and False for those that are loops or training links."""
        count = self.negatives * len(inputs.train.labels)
        sides = sides_of(inputs.graph, self.dataset.types)
        senders, receivers = (
            side.start + ops.random_below(own, side.stop - side.start, count, 1)[:, 0]
            for side, own in zip(sides, jax.random.split(key), strict=True)
        )
        linked = ops.is_known(inputs.known.of(senders), receivers[:, None])[:, 0]
        return Pairs(senders, receivers), ~linked & (senders != receivers)

    def details(self, output: Output, inputs: PairInputs) -> dict[str, Array]:
        scores, linked = output.logits[:, 0], inputs.test.labels[:, 0] == 1
        hits = {f"hits@{k}": metrics.hits(scores, linked, k) for k in _HITS if 2 * k < len(scores)}
        return {"ap": metrics.average_precision(scores, linked), **hits}
