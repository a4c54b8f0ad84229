"""Epochs of many batches. The device runs one stack of them while the loader prepares the next."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from harness.loop import Model, Progress, Work
from harness.memory import compile_if_it_fits
from harness.runtime.compilation import jit_reproducibly
from harness.stepped import Job, SteppedTrainer
from harness.tasks import Score, Verdict
from harness.tasks.graph import GraphInputs, GraphPrediction
from zoo.data.batching import Batch, GraphLoader, Stack
from zoo.data.scaling import Scaling
from zoo.precision import use_full_precision


class BatchTrainer(SteppedTrainer):
    task: GraphPrediction

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._predict, self._score = jit_reproducibly(self._outputs), jax.jit(self.task.score)

    def jobs(self, inputs: GraphInputs, seed: Any, first: int = 0) -> Iterator[Job]:
        for parts in inputs.train.divided_stacks(seed, self.team.parts, first):
            yield self._job(inputs, parts)

    def validate(self, model: Model, inputs: GraphInputs) -> Score:
        return self._evaluate(model, inputs.validation, inputs.scaling)[0]

    def judge(self, model: Model, inputs: GraphInputs) -> Verdict:
        """The embeddings are those of the test graphs."""
        return Verdict(
            self.validate(model, inputs), *self._evaluate(model, inputs.test, inputs.scaling)
        )

    def compile(self, inputs: GraphInputs) -> None:
        """The largest shape comes first."""
        progress, parts = self.team.same(self.start(0)), self.team.parts
        for shape in reversed(inputs.train.shapes):
            job = self._job(inputs, [inputs.train.empty_stack(shape, parts.count)] * len(parts.own))
            what = f"A step on {shape.graphs - 1} graphs with {shape.nodes:,} nodes"
            compile_if_it_fits(self._run, (progress, *job[:2]), what)

    def work(self, inputs: GraphInputs) -> Work:
        edges = int(self.task.dataset.graph.n_edge[inputs.train.subset].sum())
        batches = len(inputs.validation) + len(inputs.test)
        return Work(len(inputs.train), edges, lambda model: self.judge(model, inputs), batches)

    def _job(self, inputs: GraphInputs, parts: list[Stack]) -> Job:
        same = self.team.same((inputs.scaling, parts[0].length, len(inputs.train)))
        return Job(same, self.team.divided([stack.batches for stack in parts]))

    def _steps(self, progress: Progress, same: Any, batches: Batch) -> tuple[Progress, Array]:
        scaling, length, in_epoch = same
        progress, total = self._along(
            progress, batches, length, lambda b: self.task.scaled(b, scaling)
        )
        return progress, total / in_epoch

    @use_full_precision()
    def _outputs(self, model: Model, stack: Stack, scaling: Scaling) -> Any:
        """Logits and embeddings, for each graph of each batch."""

        def run(row: Any) -> tuple[Array, Array]:
            output, _ = self.twin.apply(*model, *self._batch(stack.batches, row, scaling)[:2])
            return output.logits, output.embeddings

        def step(row: Array, found: Any) -> Any:
            return jax.tree.map(lambda rows, new: rows.at[row].set(new), found, run(row))

        height, shapes = len(stack.batches.mask), jax.eval_shape(run, 0)
        empty = jax.tree.map(lambda one: jnp.zeros((height, *one.shape), one.dtype), shapes)
        return jax.lax.fori_loop(0, stack.length, step, empty)

    def _batch(self, batches: Batch, row: Any, scaling: Scaling) -> Batch:
        return self.task.scaled(jax.tree.map(lambda leaf: leaf[row], batches), scaling)

    def _evaluate(self, model: Model, loader: GraphLoader, scaling: Scaling) -> tuple[Any, ...]:
        """The score, and the later fields of a `Verdict`, by rising number of the graph."""
        parts = []
        for stack in loader.stacks(0):
            found = (stack.batches.index, *jax.device_get(self._predict(model, stack, scaling)))
            parts.append([rows[stack.batches.mask] for rows in found])
        index, logits, embeddings = map(np.concatenate, zip(*parts, strict=True))
        # With a row for every graph, one program scores each part of each split.
        labels = self.task.dataset.labels
        spread = np.zeros((len(labels), logits.shape[1]), logits.dtype)
        mask = np.zeros(len(labels), bool)
        spread[index], mask[index] = logits, True
        rows = (scaling.predictions(spread[mask]), labels[mask])
        return self._score(spread, labels, mask, scaling), embeddings[np.argsort(index)], None, rows
