"""Do a model's twins compute the same thing?"""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import numpy as np

from harness.devices import Team
from harness.experiment import Experiment, trainer_for
from harness.loop import GENERATOR, Model
from harness.precision import computing_in
from harness.recipes import level_of, reads_types, sampled_variants, setting_names, variants
from harness.studies.toys import toy
from harness.tasks.sampled import filled
from zoo.configs import FRAMEWORKS
from zoo.data.dataset import Dataset
from zoo.errors import InputError
from zoo.own import frameworks_of, label_of
from zoo.weights import Weights, flatten

# The first three are relative: the largest difference in an array over its largest entry.
LIMITS = {
    "outputs": 1e-5,  # float32; logits, hidden layers and state, in training and in evaluation
    "gradients": 1e-5,  # float32; in both modes
    "training": 1e-8,  # float64; the losses of 50 steps with dropout, and the weights after them
    "initialisation": 5.0,  # standard errors between the means, and the spreads, of fresh weights
}
_STEPS, _FRESH_MODELS = 50, 64
_key = functools.partial(jax.random.key, impl=GENERATOR)
_SETTINGS = {"hidden": 16, "dropout": 0.3, "input_dropout": 0.2, "weight_decay": 1e-3}


def agree(model: str, chosen: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
    """The worst gap of each kind over these variants or all, and whether it is within limits."""
    if len(frameworks_of(model)) < len(FRAMEWORKS):
        raise InputError(f"{label_of(model)} has no twin. Name both classes: mine.py:A+B.")
    names = {"model": label_of(model)}
    try:
        with jax.default_matmul_precision("highest"):  # an accelerator's default is coarser
            gaps = [compare(model, each) for each in chosen or every_variant(model)]
    except InputError as error:  # the twins' weights differ in name or shape
        return names | {"ok": False, **dict.fromkeys(LIMITS), "worst": str(error)}
    worst = {kind: max(each[kind] for each in gaps) for kind in LIMITS}
    failures = [f"{kind}: {where}" for kind, (gap, where) in worst.items() if gap > LIMITS[kind]]
    figures = {kind: gap if np.isfinite(gap) else None for kind, (gap, _) in worst.items()}
    return names | {"ok": not failures, **figures, "worst": "; ".join(failures)}


def every_variant(model: str) -> list[dict[str, Any]]:
    return variants(model) + sampled_variants(model)


def toy_for(model: str, variant: dict[str, Any]) -> Dataset:
    level = level_of(model, variant)
    return toy("typed" if level == "node" and reads_types(model) else level)


def compare(model: str, variant: dict[str, Any]) -> dict[str, tuple[float, str]]:
    """Each kind of gap, and where it is largest. Both twins get the very same inputs."""
    dataset, known = toy_for(model, variant), setting_names(model, "node")
    settings = {key: value for key, value in _SETTINGS.items() if key in known} | variant
    team = Team(jax.local_devices()[:1])
    twins = [Experiment(model, dataset, each, settings, team) for each in FRAMEWORKS]
    inputs = twins[0].inputs[0]
    fresh = [_fresh_weights(twin) for twin in twins]
    random = np.random.default_rng(0)
    # Nudged, since biases of 0 and scales of 1 hide mistakes.
    weights = jax.tree.map(lambda w: w[0] + random.uniform(0, 0.2, w.shape[1:]), fresh[0])
    single = [_one_pass(twin, inputs, jax.tree.map(np.float32, weights)) for twin in twins]
    with jax.enable_x64(), _where_float64_runs():
        trained = [_train(twin, inputs, weights) for twin in twins]
    gaps = {
        "outputs": _worst(_relative, *(outputs for outputs, _ in single)),
        "gradients": _worst(_relative, *(gradients for _, gradients in single)),
        "training": _worst(_relative, *trained),
        "initialisation": _worst(_standard_errors, *fresh),
    }
    label = "".join(f" {key}={value}" for key, value in variant.items())
    return {kind: (gap, where + label) for kind, (gap, where) in gaps.items()}


def _fresh_weights(experiment: Experiment) -> Weights:
    twin, keys = experiment.twin, jax.random.split(_key(0), _FRESH_MODELS)
    return jax.device_get(jax.jit(jax.vmap(lambda key: twin.to_weights(*twin.init(key))))(keys))


def _one_pass(experiment: Experiment, inputs: Any, weights: Weights) -> tuple[Weights, Weights]:
    twin = experiment.twin

    def loss_of(params: Any, state: Any, inputs: Any, key: Any) -> tuple[jax.Array, Weights]:
        forward = functools.partial(twin.apply, params, state, key=key)
        loss, state = experiment.task.loss(forward, inputs, _key(3))
        output, _ = forward(inputs.graph, inputs.context)
        hidden = {f"{index:02}": layer for index, layer in enumerate(output.hidden)}
        seen = twin.to_weights(params, state) | {"logits": output.logits, "hidden": hidden}
        return loss, seen | {"penalty": output.penalty}

    @jax.jit
    def both_modes(*arguments: Any) -> tuple[Weights, Weights]:
        outputs, gradients = {}, {}
        for mode, key in (("training", _key(1)), ("evaluation", None)):
            gradient, outputs[mode] = jax.grad(loss_of, has_aux=True)(*arguments, key)
            gradients[mode] = twin.to_weights(gradient)
        return outputs, gradients

    if experiment.dataset.level == "graph":
        (batches, _), *_ = inputs.train.stacks(0)
        inputs = jax.tree.map(lambda leaf: leaf[0], batches)
    elif experiment.recipe.training.fanout:
        [[sample]] = next(inputs.train.epoch(0))
        inputs = filled(experiment.task.batch(sample, inputs.scaling), inputs.features)
    return jax.device_get(both_modes(*twin.from_weights(weights), inputs))


def _where_float64_runs() -> AbstractContextManager:
    on_tpu = jax.default_backend() == "tpu"
    return jax.default_device(jax.local_devices(backend="cpu")[0]) if on_tpu else nullcontext()


def _train(experiment: Experiment, inputs: Any, weights: Weights) -> Weights:
    """No sum may be in float32: on a GPU its order, and so its rounding, differs between runs."""
    twin, recipe = computing_in(np.float64, experiment.twin), experiment.recipe
    team = experiment.trainer.team
    trainer = trainer_for(twin, experiment.dataset, recipe.config, recipe.training, team)
    progress = jax.jit(trainer.begin_with)(Model(*twin.from_weights(weights)), _key(2))
    progress, curves = trainer.advance(progress, inputs, _STEPS, _STEPS, True)
    losses = np.asarray(curves)[:_STEPS, :2]
    return jax.device_get(twin.to_weights(*progress.model)) | {"losses": losses}


def _worst(gap: Any, first: Weights, second: Weights) -> tuple[float, str]:
    a, b = flatten(first), flatten(second)
    gaps = {name: gap(a[name], b[name]) if name in a and name in b else np.inf for name in a | b}
    return max((float(np.nan_to_num(v, nan=np.inf, posinf=np.inf)), k) for k, v in gaps.items())


def _relative(a: np.ndarray, b: np.ndarray) -> float:
    return 0.0 if np.array_equal(a, b) else np.abs(a - b).max() / np.abs([a, b]).max()


def _standard_errors(a: np.ndarray, b: np.ndarray) -> float:
    spread = np.sqrt((a.var() + b.var()) / 2)
    if spread == 0:
        return 0.0 if np.array_equal(a, b) else np.inf
    # For normal draws, two means differ by spread·√(2/n), and two deviations by spread/√n.
    gap = max(abs(a.mean() - b.mean()) / np.sqrt(2), abs(a.std() - b.std()))
    return gap * np.sqrt(a.size) / spread
