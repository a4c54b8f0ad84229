"""Accuracy against depth, beside how far each layer has smoothed the nodes."""

import dataclasses
import functools
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import jax
from tqdm import tqdm

from harness.cells import Cell
from harness.experiment import Experiment, recipe_for
from harness.loop import Model
from harness.recipes import describe_changes
from harness.scores import describe_seed, summary
from harness.storage import Record
from harness.tasks import Verdict
from zoo import smoothing
from zoo.configs import StackConfig
from zoo.data.dataset import Dataset
from zoo.errors import InputError
from zoo.own import frameworks_of, label_of
from zoo.precision import use_full_precision
from zoo.stacking import inner_layers


def cells(
    model: str,
    dataset: Dataset,
    framework: str | None,
    depths: Sequence[int],
    seeds: int,
    overrides: Mapping[str, Any],
) -> Iterator[Cell]:
    """Other `overrides` make other cells, so one folder can compare them."""
    if dataset.level != "node":
        raise InputError(f"The depth study needs labels on nodes, and {dataset.name} has none.")
    if (usual := recipe_for(model, dataset, overrides)).training.fanout:
        raise InputError(
            "The depth study measures every layer of the whole graph, so it cannot sample."
        )
    setting = cast(StackConfig, usual.config).depth_setting
    if setting in overrides:
        raise InputError(f"--layers sets the {setting} of {model}, so --set cannot.")
    names = {"kind": "depth", "dataset": dataset.name, "model": label_of(model)}
    names["framework"] = framework or frameworks_of(model)[0]
    names["changes"] = describe_changes(overrides)
    for depth in depths:
        changed = {**overrides, setting: depth}
        recipe = dataclasses.asdict(recipe_for(model, dataset, changed))
        run = functools.partial(_study, seeds, model, dataset, framework, changed)
        yield Cell(
            names | {"depth": depth}, (recipe, dataset.digest, seeds), run, data=dataset.digest
        )


def _study(seeds: int, *description: Any) -> Record:
    experiment = Experiment(*description)
    experiment.compile()
    trainer, task = experiment.trainer, experiment.trainer.task

    @jax.jit
    @use_full_precision()
    def look(model: Model, inputs: Any) -> tuple[Any, ...]:
        forward = functools.partial(experiment.twin.apply, *model)
        validation, _ = task.score(forward, inputs, "validation")
        test, output = task.score(forward, inputs, "test")
        inner = inner_layers(output)
        return Verdict(validation, test, inner[-1]), output.hidden, len(inner)

    def measure(layers: Sequence[jax.Array]) -> list[dict[str, float]]:
        return [smoothing.measure(experiment.inputs[0].graph, h) for h in layers]

    scores, before, after = [], [], []
    for seed in tqdm(range(seeds), unit="seed", leave=False, disable=None):
        split = seed % len(experiment.inputs)
        inputs = experiment.inputs[split]
        before.append(measure(look(trainer.start(seed).model, inputs)[1]))
        fit = trainer.fit(inputs, seed)
        verdict, layers, last_hidden = look(fit.model, inputs)
        after.append(measure(layers))
        scores.append(describe_seed(seed, split, fit, verdict))
    means = {"before": _mean_of_seeds(before), "after": _mean_of_seeds(after)}
    details = {"seeds": seeds, "settings": experiment.recipe.settings, "smoothing": means}
    details["training_precision"] = experiment.training_precision
    return summary(task.metric, scores) | details | {"last_hidden": int(last_hidden)}


def _mean_of_seeds(seeds: list[list[dict[str, float]]]) -> list[dict[str, float]]:
    return [
        {name: statistics.fmean(seed[name] for seed in layer) for name in layer[0]}
        for layer in zip(*seeds, strict=True)
    ]
