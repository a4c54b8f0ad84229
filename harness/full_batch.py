"""Epochs of one step on a whole graph. Many of them, with validation, run in one dispatch."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from harness.loop import MOST_PER_DISPATCH, Model, Progress, Selection, Trainer, Work
from harness.runtime.compilation import jit_reproducibly
from harness.tasks import Score, Task, Verdict
from zoo.configs import Output, PairOutput
from zoo.hoist import hoist
from zoo.precision import use_full_precision
from zoo.stacking import inner_layers


class FullBatchTrainer(Trainer):
    task: Task
    step_name = "A step on the whole graph"
    fewest_calls = 4  # each dispatch sorts the edges and allocates its memory anew

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._run, self._verdict = (
            jit_reproducibly(self._epochs, donate_argnums=0),
            jit_reproducibly(self._judge),
        )

    def advance(
        self, progress: Progress, inputs: Any, count: int, patience: int, validate: bool
    ) -> tuple[Progress, Array]:
        return self._run(progress, inputs, count, patience, validate)

    def judge(self, model: Model, inputs: Any) -> Verdict:
        """The embeddings are what a decoder reads, or else the last of the hidden layers."""
        return self._verdict(model, inputs)

    def program(self, inputs: Any) -> tuple[Callable, tuple[Any, ...]]:
        return self._run, (self.start(0), inputs, 0, 1, True)

    def work(self, inputs: Any) -> Work:
        return Work(1, len(inputs.graph.senders), lambda model: self.judge(model, inputs), 1)

    def _epochs(
        self, progress: Progress, inputs: Any, count: int, patience: int, validate: bool
    ) -> tuple[Progress, Array]:
        step = hoist(functools.partial(self._step, inputs), progress)
        score = hoist(lambda model: self._score(model, inputs, "validation")[0], progress.model)
        worst = progress.selection.records

        def going(carry: tuple[Progress, Array]) -> Array:
            return (carry[0].epoch < progress.epoch + count) & (
                carry[0].selection.waited < patience
            )

        def select(now: Progress) -> tuple[Selection, Score]:
            scored = score(now.model)
            return self._select(now, scored), Score(scored.loss, scored.metric)

        def epoch(carry: tuple[Progress, Array]) -> tuple[Progress, Array]:
            now, loss = step(carry[0])
            now = now._replace(epoch=now.epoch + 1)
            selection, scored = jax.lax.cond(validate, select, lambda p: (p.selection, worst), now)
            row = jnp.stack([loss, scored.loss, scored.metric])
            rows = carry[1].at[carry[0].epoch - progress.epoch].set(row)
            return now._replace(selection=selection), rows

        rows = jnp.zeros((MOST_PER_DISPATCH, 3), worst.loss.dtype)
        return jax.lax.while_loop(going, epoch, (progress, rows))

    @use_full_precision()
    def _judge(self, model: Model, inputs: Any) -> Verdict:
        validation, _ = self._score(model, inputs, "validation")
        test, output = self._score(model, inputs, "test")
        embeddings = (
            output.embeddings if isinstance(output, PairOutput) else inner_layers(output)[-1]
        )
        details, rows = self.task.details(output, inputs), self.task.test_rows(output, inputs)
        return Verdict(validation, test, embeddings, details, rows)

    @use_full_precision()
    def _score(self, model: Model, inputs: Any, part: str) -> tuple[Score, Output]:
        return self.task.score(functools.partial(self.twin.apply, *model), inputs, part)
