"""Epochs of batches of triples. All of them lie on the device, which also draws the negatives."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from harness.loop import Model, Progress, Work
from harness.runtime.compilation import jit_reproducibly
from harness.stepped import Job, SteppedTrainer
from harness.tasks import Score, Verdict
from harness.tasks.triples import Completion, Queries, TripleInputs
from zoo.hoist import hoist
from zoo.precision import use_full_precision

_STEPS_PER_DISPATCH = 64  # few enough for Ctrl-C


class TripleTrainer(SteppedTrainer):
    task: Completion
    per_pause = 1

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.rank = jit_reproducibly(self._rank)

    def jobs(self, inputs: TripleInputs, seed: Any, first: int = 0) -> Iterator[Job]:
        same, batches = self.team.same(inputs), self._batches(inputs, seed)
        steps = -(-len(inputs.train.answers) // self.training.batch_size)
        for start in range(first * _STEPS_PER_DISPATCH, steps, _STEPS_PER_DISPATCH):
            bounds = self.team.same((start, min(start + _STEPS_PER_DISPATCH, steps)))
            yield Job((same, *bounds), batches)

    def validate(self, model: Model, inputs: TripleInputs) -> Score:
        return self.rank(model, inputs, inputs.watched)[0]

    def judge(self, model: Model, inputs: TripleInputs) -> Verdict:
        """The embeddings are the entities'."""
        return Verdict(
            self.rank(model, inputs, inputs.validation)[0], *self.rank(model, inputs, inputs.test)
        )

    def stepper(self, inputs: TripleInputs) -> Callable[[int], None]:
        """It runs so many steps, since epochs can be long."""
        progress, done = self.team.same(self.start(0)), 0
        (same, *_), batches, _ = next(self.jobs(inputs, 0))

        def run(count: int) -> None:
            nonlocal progress, done
            bounds = self.team.same((done, done := done + count))
            progress, _ = jax.block_until_ready(self._run(progress, (same, *bounds), batches))

        return run

    def work(self, inputs: TripleInputs) -> Work:
        size = min(self.training.batch_size, len(inputs.train.answers))
        rankings = len(inputs.watched.answers) / size
        return Work(1, size, lambda model: self.validate(model, inputs), rankings)

    def _batches(self, inputs: TripleInputs, seed: Any) -> Array:
        """A row of shuffled queries for each step, divided among the devices; -1 fills the gaps."""
        order = np.random.default_rng(seed).permutation(len(inputs.train.answers)).astype(np.int32)
        size, (count, own) = min(self.training.batch_size, len(order)), self.team.parts
        rows = np.pad(order, (0, -len(order) % size), constant_values=-1).reshape(-1, size)
        parts = np.hsplit(np.pad(rows, ((0, 0), (0, -size % count)), constant_values=-1), count)
        return self.team.divided(jax.device_put([parts[number] for number in own]))

    def _steps(self, progress: Progress, same: Any, batches: Array) -> tuple[Progress, Array]:
        inputs, first, last = same

        def on_batch(now: Progress, rows: Array) -> tuple[Progress, Array]:
            return self._step(inputs._replace(train=inputs.train.rows(rows)), now)

        hoisted = hoist(on_batch, progress, batches[0])

        def step(number: Array, carry: tuple[Progress, Array]) -> tuple[Progress, Array]:
            now, loss = hoisted(carry[0], batches[number % len(batches)])
            return now, carry[1] + loss / len(batches)

        total = jnp.zeros_like(progress.selection.records.loss)
        return jax.lax.fori_loop(first, last, step, (progress, total))

    @use_full_precision()
    def _rank(self, model: Model, inputs: TripleInputs, queries: Queries) -> tuple[Any, ...]:
        output, _ = self.twin.apply(*model, inputs.graph, inputs.context)
        ranks = self.task.ranks(output, queries)
        return self.task.score(ranks), output.embeddings, self.task.details(ranks), (ranks, ranks)
