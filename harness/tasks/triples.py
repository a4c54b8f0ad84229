"""Completing a knowledge graph. Each triple is two queries: (h, r, ?) and (t, r⁻¹, ?)."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jraph import GraphsTuple

from harness.tasks import Forward, Score, widths_of
from harness.training import TripleTraining
from zoo import ops
from zoo.configs import Config, PairOutput, Preprocessing
from zoo.data.dataset import Dataset
from zoo.data.links import known_answers
from zoo.data.preprocessing import as_seen_by, context_for, prepare
from zoo.data.typed import with_inverses
from zoo.ops.devices import first_row

MOST_WATCHED = 4096  # validation queries that are ranked after each epoch
_SCORES_AT_ONCE = 2**22
_HITS = (1, 3, 10)
_FAR = 1e30  # an infinity would leave no gradient if every draw were the answer


class Queries(NamedTuple):
    entities: Array
    answers: Array
    relations: Array
    weights: Array
    known: ops.Known

    def rows(self, numbers: Any) -> "Queries":
        """A negative number gives a query of weight 0."""
        *columns, weights = (column[numbers] for column in self[:4])
        return Queries._make([*columns, weights * (numbers >= 0), self.known.of(numbers)])


class TripleInputs(NamedTuple):
    graph: GraphsTuple
    context: ops.Context | None
    train: Queries  # which know only the training triples
    watched: Queries  # an even sample of `validation`
    validation: Queries
    test: Queries


@dataclasses.dataclass(frozen=True)
class Completion:
    dataset: Dataset
    scoring: ops.Scoring = "distmult"
    training: TripleTraining = dataclasses.field(default_factory=TripleTraining)
    metric = "mrr"

    @property
    def widths(self) -> dict[str, int]:
        return widths_of(self.dataset) | {"out_features": 1, "entities": len(self.dataset.names)}

    def inputs(self, config: Config, preprocessing: Preprocessing, _: Any) -> list[TripleInputs]:
        dataset, (split,) = self.dataset, self.dataset.splits
        triples = np.column_stack([dataset.pairs, dataset.labels])
        train = self._queries(triples[split.train], triples[split.train])
        validation, test = (self._queries(triples[rows], triples) for rows in split[1:])
        count = len(validation.answers)
        watched = validation.rows(
            np.linspace(0, count - 1, min(count, MOST_WATCHED)).round().astype(int)
        )
        graph = prepare(as_seen_by(config, dataset.graph), preprocessing)
        queries = jax.device_put((train, watched, validation, test))
        return [TripleInputs(graph, context_for(graph, config), *queries)]

    def loss(self, forward: Forward, inputs: TripleInputs, key: Array) -> tuple[Array, Any]:
        """Of the queries in `inputs.train`."""
        output: Any
        output, state = forward(inputs.graph, inputs.context)
        batch, training, entities = inputs.train, self.training, output.embeddings
        shared = batch.answers[:0]
        if training.loss == "softmax" and training.negatives:
            shared = ops.random_below(key, len(entities), 1, training.negatives)[0]
        # One lookup, since the gradient of each is as large as the table.
        rows = ops.take_rows(entities, jnp.concatenate([batch.entities, batch.answers, shared]))
        heads, tails, others = jnp.split(rows, [len(batch.answers), 2 * len(batch.answers)])
        relations = ops.take_rows(output.relations, batch.relations)
        queries = ops.query(self.scoring, heads, relations)
        right = ops.score_rows(self.scoring, queries, tails)

        if training.loss != "softmax":
            shape = (len(queries), training.negatives)
            drawn = ops.random_below(key, len(entities), *shape, first_row(len(queries)))
            wrong = ops.score_candidates(self.scoring, queries, entities, drawn)
            losses = self._against_negatives(right, wrong, ~ops.is_known(batch.known, drawn))
        elif training.negatives:
            wrong = self._against(queries, others)
            wrong = jnp.where(shared[None] == batch.answers[:, None], -_FAR, wrong)
            total = jax.nn.logsumexp(wrong, 1) + math.log(len(entities) / len(shared))
            losses = jax.nn.softplus(total - right)
        else:
            losses = jax.nn.logsumexp(self._against(queries, entities), 1) - right
        if training.n3:
            factors = (heads, tails) if self.scoring == "rotate" else (heads, tails, relations)
            losses += training.n3 * sum(ops.cubed_moduli(self.scoring, each) for each in factors)
        return ops.batch_mean(losses, batch.weights) + output.penalty, state

    def ranks(self, output: PairOutput, queries: Queries) -> Array:
        """Filtered, and in runs of queries whose scores take a bounded memory."""
        count, entities = len(queries.answers), output.embeddings
        relations = jnp.asarray(output.relations)
        size = min(max(_SCORES_AT_ONCE // len(entities), 16), count)

        def rank(numbers: Array) -> Array:
            own = queries.rows(numbers)
            asked = ops.query(self.scoring, entities[own.entities], relations[own.relations])
            scores = ops.score_all(self.scoring, asked, entities)
            return ops.filtered_ranks(scores, own.answers, own.known)

        numbers = jnp.arange(-(-count // size) * size).reshape(-1, size) % count
        return jax.lax.map(rank, numbers).ravel()[:count].astype(entities.dtype)

    def score(self, ranks: Array) -> Score:
        """The mean logarithm of the ranks stands for a loss."""
        return Score(jnp.log(ranks).mean(), (1 / ranks).mean())

    def details(self, ranks: Array) -> dict[str, Array]:
        return {f"hits@{k}": (ranks <= k).mean() for k in _HITS}

    def _against(self, queries: Array, entities: Array) -> Array:
        dtype = jnp.bfloat16 if self.training.precision == "bf16" else queries.dtype
        scores = ops.score_all(self.scoring, queries.astype(dtype), entities.astype(dtype))
        return scores.astype(queries.dtype)

    def _against_negatives(self, right: Array, wrong: Array, wanted: Array) -> Array:
        margin = self.training.margin
        if self.training.loss == "margin":
            excess = jax.nn.relu(margin + wrong - right[:, None])
            return excess.sum(1, where=wanted) / wanted.sum(1).clip(1)
        logits = jax.lax.stop_gradient(self.training.temperature * wrong)
        against = jax.nn.softmax(logits, where=wanted) * jax.nn.softplus(margin + wrong)
        return (jax.nn.softplus(-margin - right) + against.sum(1)) / 2

    def _queries(self, triples: np.ndarray, known: np.ndarray) -> Queries:
        n_relations = len(self.dataset.classes)
        asked, known = (with_inverses(each, n_relations) for each in (triples, known))
        keys = [
            each[:, 0].astype(np.int64) * 2 * n_relations + each[:, 2] for each in (known, asked)
        ]
        lists = known_answers(keys[0], known[:, 1], keys[1])
        weights = np.ones(len(asked), np.float32)
        if self.training.loss == "adversarial":  # as Sun et al. do, so that hubs count for less
            counts = (lists.ends - lists.starts + 3).reshape(2, -1).sum(0)
            weights = np.tile(counts**-0.5, 2).astype(np.float32)
        return Queries._make([*asked.T, weights, lists])
