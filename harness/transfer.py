"""Starting from the weights of a trained model."""

import dataclasses
import sys
from typing import Any

import jax

from harness import hosts
from harness.recipes import serves, setting_names
from zoo.checkpoint import Checkpoint
from zoo.configs import Config, StackConfig
from zoo.data.dataset import Dataset
from zoo.data.row_history import RestoredSplit, RowHistory
from zoo.errors import InputError
from zoo.rereading import fitted
from zoo.resplitting import restore_split
from zoo.twins import Twin, make_twin
from zoo.weights import check_fit, flatten, nest

_OF_THE_TASK = ("readout", "readout_layers", "head_hidden", "decoder", "symmetric", "variational")


def settings_of(saved: Checkpoint, dataset: Dataset) -> dict[str, Any]:
    """Those of its network. For another kind of task, the recipe gives the readout or decoder."""
    own = dataclasses.asdict(saved.config) | dataclasses.asdict(saved.preprocessing)
    same = serves(saved.config, dataset.level) and saved.origin.get("task") in (None, dataset.task)
    kept = set(setting_names(saved.model, dataset.level)) - set(() if same else _OF_THE_TASK)
    return {key: value for key, value in own.items() if key in kept}


def dataset_for(saved: Checkpoint, dataset: Dataset) -> Dataset:
    """Scaled by the statistics that the weights were trained with."""
    moments = saved.scaling._asdict()
    if not _has_same_labels(saved, dataset):
        del moments["targets"]
    if dataset.level != "graph" and saved.scaling.nodes is not None:
        raise InputError("A model of whole graphs with scaled features fine-tunes only on such.")
    return fitted(saved, dataset).replace(moments=moments)


def apply_history(saved: Checkpoint, history: RowHistory, dataset: Dataset) -> RestoredSplit:
    """Keep a checkpoint's rows out of test, and report on standard error if the split changes.

    Args:
        saved: The checkpoint.
        history: The rows that it has seen.
        dataset: The data as it was loaded.

    Returns:
        The result of `restore_split`.
    """
    restored = restore_split(saved, history, dataset)
    if restored.note and hosts.is_lead():
        print(restored.note, end="\n\n", file=sys.stderr)
    return restored


def starting_from(saved: Checkpoint, twin: Twin, config: Config, dataset: Dataset) -> Twin:
    """The twin, with the saved weights as its first. Other labels get a new head."""
    wanted, given = _shapes(twin), flatten(saved.weights)
    misfits = {
        n
        for n in wanted | given
        if n not in wanted.keys() & given or wanted[n].shape != given[n].shape
    }
    new: set[str] = set()
    if isinstance(config, StackConfig) and not _has_same_labels(saved, dataset):
        last = [f"blocks_{len(config.stages()) - 1}"] * (not config.head_features)
        new = {
            name for name in misfits if name.split("/")[1] in ("head", "readout", "decoder", *last)
        }
        if config.decoder in ("none", "mlp"):
            wider = dataclasses.replace(config, out_features=config.out_features + 1)
            others = _shapes(make_twin(wider, twin.framework))
            new |= {name for name in wanted if wanted[name].shape != others[name].shape}
    kept = {name: array for name, array in given.items() if name not in new}
    try:
        check_fit(kept, {name: shape for name, shape in wanted.items() if name not in new})
    except InputError as error:
        raise InputError(f"With --init the network must keep its shape. {error}") from None

    def init(key: jax.Array) -> Any:
        fresh = flatten(twin.to_weights(*twin.init(key)))
        return twin.from_weights(nest(fresh | jax.tree.map(jax.numpy.asarray, kept)))

    return twin._replace(init=init)


def _has_same_labels(saved: Checkpoint, dataset: Dataset) -> bool:
    """Classes 0 and 1 of one column are not those of another."""
    targets = (x.get("roles", {}).get("target") for x in (saved.encoding, dataset.encoding))
    named = {str(target).lower() for target in targets if target}
    return (
        serves(saved.config, dataset.level) and saved.classes == dataset.classes and len(named) < 2
    )


def _shapes(twin: Twin) -> dict[str, Any]:
    return flatten(twin.to_weights(*jax.eval_shape(twin.init, jax.random.key(0))))
