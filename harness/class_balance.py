"""Class counts of a dataset's splits, and the selection criterion that they can support."""

from typing import Any

import numpy as np

from zoo.data.catalogue import SOURCES
from zoo.data.dataset import Dataset

_MIN_MINORITY_ROWS = 50
_MIN_MINORITY_FRACTION = 0.25


def choose_default_monitor(dataset: Dataset) -> dict[str, str]:
    """Choose the `monitor` for data that has no recipe of its own.

    Args:
        dataset: Only its validation labels are read.

    Returns:
        The setting `monitor`, or nothing where the recipe decides.
    """
    if not _has_classes(dataset) or dataset.name in SOURCES:
        return {}
    if _has_rare_validation_classes(dataset):
        return {"monitor": "discrimination"}
    # A metric can peak before the probabilities are calibrated.
    return {"monitor": "loss"} if dataset.tabular else {}


def describe_positives(dataset: Dataset, split_index: int) -> dict[str, Any]:
    """Count the positive labels in the training, validation and test rows.

    Args:
        dataset: With two classes, the second is positive, as for ROC-AUC. With flags, each 1 is.
        split_index: The index into `dataset.splits`.

    Returns:
        The run record's entry `positives`, or nothing if the labels are not binary.
    """
    if not _has_classes(dataset) or (dataset.target == "classes" and len(dataset.classes) != 2):
        return {}
    counts = {}
    for name, rows in dataset.splits[split_index]._asdict().items():
        labels = dataset.labels[rows]
        counts[name] = [int((labels == 1).sum()), int((labels >= 0).sum())]
    positive_class = dataset.classes[1] if dataset.target == "classes" else None
    return {"positives": {"class": positive_class, "split": split_index, "counts": counts}}


def _has_classes(dataset: Dataset) -> bool:
    return dataset.target != "numbers" and dataset.level not in ("link", "triple")


def _has_rare_validation_classes(dataset: Dataset) -> bool:
    """Whether few validation rows are outside the majority class; for flags, of the mean task."""
    labels = dataset.labels[dataset.splits[0].validation]
    if dataset.target == "classes":
        counts = np.bincount(labels[labels >= 0], minlength=1)[:, None]
    else:
        counts = np.stack([(labels == 0).sum(0), (labels == 1).sum(0)])
    row_count = counts.sum(0).mean()
    minority_count = row_count - counts.max(0).mean()
    return minority_count < min(_MIN_MINORITY_ROWS, _MIN_MINORITY_FRACTION * row_count)
