"""Epochs of many steps, each on a batch that is divided among the devices."""

import abc
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from harness import hosts
from harness.loop import Cursor, Model, Ongoing, Progress, Trainer
from harness.tasks import Score


class Job(NamedTuple):
    """The steps of one dispatch."""

    same: Any  # on all devices
    divided: Any
    size: int = 1  # how far it moves the cursor


class SteppedTrainer(Trainer):
    """The host validates after each epoch."""

    divides_batches = True
    per_pause = 8  # of the cursor; at a pause the host waits for the devices, and may save

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._run, self._choose = self.team.parallel(self._steps), jax.jit(self._select)

    @abc.abstractmethod
    def jobs(self, inputs: Any, seed: Any, first: int = 0) -> Iterator[Job]:
        """Those of the epoch that `seed` shuffles, from the cursor `first`, on the devices."""

    @abc.abstractmethod
    def _steps(self, progress: Progress, same: Any, own: Any) -> tuple[Progress, Array]:
        """A job on one device, and the sum of its steps' losses over the steps in an epoch."""

    @abc.abstractmethod
    def validate(self, model: Model, inputs: Any) -> Score:
        """The score that selects an epoch."""

    def program(self, inputs: Any) -> tuple[Callable, tuple[Any, ...]]:
        return self._run, (self.team.same(self.start(0)), *next(self.jobs(inputs, 0))[:2])

    def advance(
        self, progress: Progress, inputs: Any, count: int, patience: int, validate: bool
    ) -> tuple[Progress, np.ndarray]:
        state = Ongoing(progress)
        while len(state.curves) < count and int(state.progress.selection.waited) < patience:
            *_, state = self._epoch(inputs, state, validate)
        return state.progress, state.curves

    def _stretches(self, inputs: Any, state: Ongoing) -> Iterator[Ongoing]:
        while self.goes_on(state):
            for state in self._epoch(inputs, state, True):  # noqa: B020
                yield state

    def _epoch(self, inputs: Any, state: Ongoing, validate: bool) -> Iterator[Ongoing]:
        """The state at each pause in the rest of an epoch, and at its end."""
        seed, done, total = state.cursor
        seed = seed or np.array(jax.random.key_data(state.progress.key)).tolist()
        progress, losses = self.team.same(state.progress), list[Array]()
        for job in self.jobs(inputs, seed, done):
            (progress, loss), done = self._run(progress, *job[:2]), done + job.size
            losses.append(loss)
            jax.block_until_ready(losses[-2:-1])  # so that batches do not pile up in memory
            if done % self.per_pause == 0:
                total, losses = sum(map(float, losses), total), []
                yield Ongoing(self.team.local(progress), state.curves, Cursor(seed, done, total))
        progress = self.team.local(progress)
        progress, score = progress._replace(epoch=progress.epoch + 1), progress.selection.records
        if validate:
            progress = progress._replace(model=self._finished(progress.model, inputs))
            local_score = jax.tree.map(np.asarray, self.validate(progress.model, inputs))
            score = Score(*hosts.agreed(list(local_score)))
            progress = progress._replace(selection=self._choose(progress, score))
        row = [sum(map(float, losses), total), float(score.loss), float(score.metric)]
        yield Ongoing(progress, np.vstack([state.curves, row]))

    def _along(
        self, progress: Progress, stack: Any, length: Array, prepare: Callable
    ) -> tuple[Progress, Array]:
        """A step on each of the first batches of a stack, and the sum of their losses."""

        def step(row: Array, carry: tuple[Progress, Array]) -> tuple[Progress, Array]:
            now, loss = self._step(prepare(jax.tree.map(lambda leaf: leaf[row], stack)), carry[0])
            return now, carry[1] + loss

        total = jax.numpy.zeros_like(progress.selection.records.loss)
        return jax.lax.fori_loop(0, length, step, (progress, total))

    def _finished(self, model: Model, inputs: Any) -> Model:
        """The model at the end of an epoch, as it is to be scored."""
        return model
