"""Epochs of sampled batches of one graph's nodes. The final scores are exact, layer by layer."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from harness import hosts
from harness.loop import Model, Progress, Work
from harness.runtime.compilation import jit_reproducibly
from harness.stepped import Job, SteppedTrainer
from harness.tasks import Score, Verdict
from harness.tasks.probe import fit_probe
from harness.tasks.sampled import SampledBatch, SampledInputs, SampledNodes, filled
from zoo.data.neighbours import IndexedGraph
from zoo.data.sampling import Sample
from zoo.layerwise import Layerwise
from zoo.precision import use_full_precision

_STEPS_PER_DISPATCH = 8  # each dispatch allocates its memory anew


class SampledTrainer(SteppedTrainer):
    task: SampledNodes
    step_name = "A step on a sampled batch"
    per_pause = 2 * _STEPS_PER_DISPATCH

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._logits = jit_reproducibly(self._forward)
        self._score, self._details = (
            jax.jit(self.task.score_rows),
            jax.jit(self.task.details_of_rows),
        )

    def jobs(self, inputs: SampledInputs, seed: Any, first: int = 0) -> Iterator[Job]:
        height = self._height(inputs)

        def stacked(samples: list[Sample]) -> SampledBatch:
            samples = samples + samples[:1] * (height - len(samples))
            batches = [self.task.batch(each, inputs.scaling) for each in samples]
            return jax.tree.map(lambda *x: np.stack(x) if height > 1 else x[0][None], *batches)

        for parts in inputs.train.epoch(seed, first, height):
            counts = self.team.same((length := len(parts[0]), len(inputs.train)))
            yield Job(
                (inputs.features, *counts), self.team.divided(list(map(stacked, parts))), length
            )

    def validate(self, model: Model, inputs: SampledInputs) -> Score:
        """On the same samples after every epoch. An exact score can take longer than the epoch."""
        features = self.team.local(inputs.features)
        found = [
            np.asarray(self._logits(model, sample, features))[sample.mask]
            for [[sample]] in inputs.validation.epoch(0)
        ]
        labels = self.task.dataset.labels[inputs.split.validation]
        return self._score(np.concatenate(found), labels, inputs.scaling)

    def judge(self, model: Model, inputs: SampledInputs) -> Verdict:
        """The embeddings are those of the test nodes."""
        _, *parts = inputs.split
        nodes, labels = np.union1d(*parts), self.task.dataset.labels
        logits, embeddings = self.exact(model, inputs.validation.index, nodes)
        validation, test = ((logits[nodes.searchsorted(part)], labels[part]) for part in parts)
        shown = embeddings[nodes.searchsorted(self.task.shown(inputs.split))]
        scores = (self._score(*part, inputs.scaling) for part in (validation, test))
        rows = (inputs.scaling.predictions(test[0]), test[1])
        return Verdict._make([*scores, shown, self._details(*test), rows])

    def exact(self, model: Model, index: IndexedGraph, nodes: np.ndarray) -> list[np.ndarray]:
        """The logits and embeddings of nodes that are numbered as the labels are."""
        return self._layerwise(self.twin.to_weights(*model), index, self.task.first + nodes)

    def stepper(self, inputs: SampledInputs) -> Callable[[int], None]:
        """It runs so many full jobs, since epochs can be long."""
        progress, height = self.team.same(self.start(0)), self._height(inputs)
        epochs = (self.jobs(inputs, seed) for seed in itertools.count())
        endless = (job for jobs in epochs for job in jobs if job.size == height)

        def run(count: int) -> None:
            nonlocal progress
            for job in itertools.islice(endless, count):
                progress, _ = jax.block_until_ready(self._run(progress, *job[:2]))

        return run

    def work(self, inputs: SampledInputs) -> Work:
        [[sample], *_], sampler = next(inputs.train.epoch(0)), inputs.validation
        edges, steps = int((sample.graph.senders >= 0).sum()), self._height(inputs)
        features, nodes = self.team.local(inputs.features), sampler.targets[: sampler.batch_size]

        def infer(model: Model) -> Array:
            return self._logits(model, sampler.sample(nodes), features)

        return Work(steps, steps * edges * self.team.parts.count, infer, 1)

    def _height(self, inputs: SampledInputs) -> int:
        """Batches that carry their own features are too large to stack."""
        return 1 if inputs.features is None else min(len(inputs.train), _STEPS_PER_DISPATCH)

    @use_full_precision()
    def _forward(self, model: Model, sample: Sample, features: Any) -> Array:
        return self.twin.apply(*model, *filled(sample, features)[:2])[0].logits

    def _steps(self, progress: Progress, same: Any, stack: SampledBatch) -> tuple[Progress, Array]:
        features, length, in_epoch = same
        progress, total = self._along(
            progress, stack, length, lambda batch: filled(batch, features)
        )
        return progress, total / in_epoch

    def _finished(self, model: Model, inputs: SampledInputs) -> Model:
        """Without labels in the loss, the head is a linear probe, fitted to the embeddings."""
        if self.task.training.loss != "walks":
            return model
        nodes, dataset = inputs.split.train, self.task.dataset

        def fitted() -> dict[str, np.ndarray]:
            _, embeddings = self.exact(model, inputs.train.index, nodes)
            return fit_probe(embeddings, dataset.labels[nodes], len(dataset.classes))

        weights = self.twin.to_weights(*model)
        weights["params"] = weights["params"] | {"head": jax.device_put(hosts.by_lead(fitted))}
        return Model(*self.twin.from_weights(weights))

    @functools.cached_property
    def _layerwise(self) -> Layerwise:
        return Layerwise(self.task.config, self.twin.framework)
