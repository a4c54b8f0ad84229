"""Data as a checkpoint's model needs it: what it was trained on, or other data of that form."""

import dataclasses
from typing import Any

from zoo.checkpoint import Checkpoint
from zoo.configs import StackConfig
from zoo.data.dataset import Dataset
from zoo.data.loading import is_tabular, load_arrays, load_labelled, name_of, path_of
from zoo.data.moleculenet import restore_written_order
from zoo.data.stereochemistry import WRITTEN_ORDER
from zoo.data.tabular.roles import GRAPHS, NODES, Roles
from zoo.data.triples import with_ungrouped_split
from zoo.errors import InputError


def labelled_for(saved: Checkpoint, data: Any, roles: Roles) -> Dataset:
    """With the labels that the model predicts; checked, but not yet `fitted`."""
    origin, (source, roles) = saved.origin, _as_remembered(saved, data, roles)
    if is_tabular(source, roles) and not saved.encoding and saved.config.predicts == "graph":
        roles = dataclasses.replace(roles, target=roles.target or saved.classes)
    dataset = load_labelled(
        source, origin.get("task"), saved.layout.relation, roles, saved.encoding
    )
    dataset = _with_trained_chirality(saved, dataset)
    if data is None and not find_training_data(saved, dataset):
        raise InputError(f"{origin['load']} has changed since training. Name it to go on.")
    fitted(saved, _of_its_level(saved, dataset))
    if saved.layout.types != dataset.types or saved.classes != dataset.classes:
        raise InputError(
            f"The checkpoint predicts the classes {list(saved.classes[:12])}, but {dataset.name} "
            f"has the classes {list(dataset.classes[:12])}, or has them on another type."
        )
    return dataset


def find_training_data(saved: Checkpoint, dataset: Dataset) -> Dataset | None:
    """Check whether a dataset is the one that a checkpoint was trained on.

    Args:
        saved: The checkpoint.
        dataset: The data as it was loaded.

    Returns:
        The dataset as the checkpoint's run loaded it, or None if the data differs.
    """
    if dataset.digest == saved.origin["data"]:
        return dataset
    if saved.history is None and dataset.level == "triple" and dataset.has_random_split:
        dataset = with_ungrouped_split(dataset)
    dataset = _with_trained_chirality(saved, dataset)
    return dataset if dataset.digest == saved.origin["data"] else None


def unlabelled_for(saved: Checkpoint, data: Any, roles: Roles) -> Dataset:
    """To predict for. It needs no labels, and hides no link."""
    level = saved.origin.get("task", saved.config.predicts)
    source, all_roles = _as_remembered(saved, data, roles)
    if saved.config.predicts == "triple":
        dataset = labelled_for(saved, data, roles)
        return fitted(saved, find_training_data(saved, dataset) or dataset)
    if is_tabular(source, all_roles):
        from zoo.data.tabular.loading import for_prediction  # here, since DuckDB is slow to import

        task = (level, saved.layout.types, saved.layout.relation)
        return fitted(
            saved, for_prediction(name_of(source), source, all_roles, saved.encoding, *task)
        )
    if level == "node":
        return fitted(saved, _of_its_level(saved, load_arrays(source, "link", all_roles)))
    dataset = load_labelled(source, level, saved.layout.relation, all_roles)
    return fitted(saved, _of_its_level(saved, _with_trained_chirality(saved, dataset)))


def fitted(saved: Checkpoint, dataset: Dataset) -> Dataset:
    """The dataset, if its nodes and their features mean what they meant in training."""
    if saved.encoding.get("features") and not dataset.tabular:
        raise InputError(f"The model reads the columns of tables, and {dataset.name} has none.")
    if saved.layout.tables or not isinstance(saved.config, StackConfig):
        if saved.layout.names != dataset.names:
            raise InputError(f"{dataset.name} has other entities than the checkpoint.")
        return dataset.replace(graph=saved.layout.fitted(dataset.graph))
    if (has := dataset.graph.nodes.shape[1]) != (takes := saved.config.in_features):
        raise InputError(f"The checkpoint takes {takes} features, but {dataset.name} has {has}.")
    if differing := set(saved.origin.get("features", dataset.features)) ^ set(dataset.features):
        raise InputError(
            f"Only one of the checkpoint and {dataset.name} has the feature {min(differing)!r}."
        )
    return dataset


def _with_trained_chirality(saved: Checkpoint, dataset: Dataset) -> Dataset:
    """Give a built-in molecule set the features that an older checkpoint was trained on."""
    if saved.origin.get(WRITTEN_ORDER) and dataset.locator == saved.origin["load"]:
        return restore_written_order(dataset)
    return dataset


def _of_its_level(saved: Checkpoint, dataset: Dataset) -> Dataset:
    if saved.config.predicts != {"link": "pair", "edge": "pair"}.get(dataset.level, dataset.level):
        raise InputError(f"{dataset.name} has a label per {dataset.level}, unlike the checkpoint.")
    return dataset


def _as_remembered(saved: Checkpoint, data: Any, roles: Roles) -> tuple[Any, Roles]:
    """Tables of nodes and graphs are remembered only for the edges that they came with."""
    if (source := saved.origin["load"] if data is None else data) is None:
        raise InputError("The model was trained on data in memory, so give the data.")
    if isinstance(source, Dataset) or not is_tabular(
        source, Roles(**saved.encoding.get("roles", {}))
    ):
        return source, roles
    remembered, path = dict(saved.encoding.get("roles", {})), path_of(source)
    if not path or str(path.resolve()) != saved.origin["load"]:
        remembered |= {NODES: None, GRAPHS: None}
    return source, Roles(**remembered | {name: getattr(roles, name) for name in roles.given})
