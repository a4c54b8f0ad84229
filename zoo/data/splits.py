"""Splits: stratified folds, published folds, molecular scaffolds, and seeded draws."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data.dataset import Split
from zoo.errors import InputError

FOLDS = 10


def stratified_folds(labels: np.ndarray) -> tuple[Split, ...]:
    """Each graph is tested once, and a tenth of the others validate. Numbers stratify by rank."""
    if len(labels) < FOLDS:
        raise InputError(f"{FOLDS} folds need {FOLDS} graphs or more, and there are {len(labels)}")
    random, splits = np.random.RandomState(0), []  # unlike a Generator, its stream never changes

    def by_label(graphs: np.ndarray) -> np.ndarray:
        graphs = random.permutation(graphs)
        return graphs[np.argsort(labels[graphs], kind="stable")]

    everyone = by_label(np.arange(len(labels)))
    for fold in range(FOLDS):
        rest = by_label(np.delete(everyone, np.s_[fold::FOLDS]))
        held = np.s_[fold % min(len(rest), FOLDS) :: FOLDS]
        splits.append(_split(np.delete(rest, held), rest[held], everyone[fold::FOLDS]))
    return tuple(splits)


def published_folds(path: Path) -> tuple[Split, ...]:
    """The folds of Errica et al. 2020."""
    folds = [fold | fold["model_selection"][0] for fold in json.loads(path.read_bytes())]
    return tuple(_split(*(fold[part] for part in Split._fields)) for fold in folds)


def scaffold_split(scaffolds: Sequence[str]) -> Split:
    """80/10/10 with no scaffold in two parts. The most common train, as in MoleculeNet and OGB."""
    groups: dict[str, list[int]] = {}
    for number, scaffold in enumerate(scaffolds):
        groups.setdefault(scaffold, []).append(number)
    train, validation, test = list[int](), list[int](), list[int]()
    for group in sorted(groups.values(), key=lambda group: (len(group), group[0]), reverse=True):
        if len(train) + len(group) <= 0.8 * len(scaffolds):
            train += group
        elif len(train) + len(validation) + len(group) <= 0.9 * len(scaffolds):
            validation += group
        else:
            test += group
    return _split(train, validation, test)


def random_parts(count: int, shares: tuple[float, float], seed: int) -> Split:
    """These shares of the rows, but at least one each, validate and test."""
    sizes = np.cumsum([max(int(share * count), 1) for share in shares])
    *held_out, train = np.split(np.random.RandomState(seed).permutation(count), sizes)
    return _split(train, *held_out)


def stratified_parts(labels: np.ndarray) -> np.ndarray:
    """For each row: 0 to train, 1 to validate, 2 to test; 60/20/20 of each class, or by rank."""
    order = np.random.RandomState(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    places = np.arange(len(labels))
    if labels.dtype.kind != "f":  # each class starts anew, so that a small one still trains
        places -= labels[order].searchsorted(labels[order])
    parts = np.empty(len(labels), int)
    parts[order] = np.array([0, 1, 2, 0, 0])[places % 5]
    return parts


def validation_draws(share: float, train: np.ndarray, test: np.ndarray) -> tuple[Split, ...]:
    """For a benchmark without validation data: ten draws of it from the training part."""
    orders = (np.random.RandomState(seed).permutation(train) for seed in range(FOLDS))
    held = int(share * len(train))
    return tuple(_split(order[held:], order[:held], test) for order in orders)


def _split(*parts: Sequence[int] | np.ndarray) -> Split:
    return Split(*(np.sort(part).astype(np.int32) for part in parts))
