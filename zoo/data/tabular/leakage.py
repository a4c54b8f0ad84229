"""Checks for label leakage: a column that reveals the target, and a split that repeats a row."""

from collections.abc import Collection, Iterator

import numpy as np

from zoo.data.dataset import UNASSIGNED, Split
from zoo.data.tabular.features import Encoded
from zoo.data.tabular.sheet import Sheet
from zoo.data.tabular.targets import Labels
from zoo.errors import InputError

_MIN_ROW_COUNT = 30  # with fewer rows, a column can match the target by chance
_MIN_CLASS_SIZE = 3
_SAMPLE_SIZE = 4000
_MIN_CLASS_SAMPLE_SIZE = 20
_MAX_RELATIVE_CHANGES = 0.35  # label changes along a sorted column, relative to a random order
_MIN_VALUE_AGREEMENT = 0.97
_MIN_MISSINGNESS_AGREEMENT = 0.9  # lower, since a missing value is not a measurement
_MIN_EXPLAINED_VARIANCE = 0.99


def check_target_leakage(
    sheet: Sheet, encoded: Encoded, labels: Labels, rows: np.ndarray, exempt: Collection[str]
) -> None:
    """Reject a feature column whose values, or whose missingness, all but determine the target.

    Args:
        sheet: The table to check.
        encoded: The table's features.
        labels: The labels of `rows`.
        rows: The table's row index for each label.
        exempt: The columns that the user named in `--numbers` or `--categories`.

    Raises:
        InputError: Naming the first such column.
    """
    is_regression = labels.target == "numbers"
    for target in labels.values.reshape(len(rows), -1).T:
        is_labelled = target >= 0 if labels.target == "classes" else ~np.isnan(target)
        sample = _sample_rows(target, np.flatnonzero(is_labelled), is_regression)
        if len(sample) < _MIN_ROW_COUNT or np.ptp(target[sample]) == 0:
            continue
        for column, option, values, is_missingness in _list_predictors(encoded, rows[sample]):
            if column in exempt:
                continue
            sorted_target = target[sample][np.argsort(values, kind="stable")]
            if is_regression:
                is_determined = _measure_explained_variance(sorted_target) > _MIN_EXPLAINED_VARIANCE
            else:
                threshold = _MIN_MISSINGNESS_AGREEMENT if is_missingness else _MIN_VALUE_AGREEMENT
                is_determined = _measure_class_agreement(sorted_target) >= threshold
            if is_determined:
                subject = "whether it is empty" if is_missingness else "its value"
                raise InputError(
                    f"{sheet.name}, column {column!r}: {subject} alone all but determines the "
                    "target, so a test score would not measure the model. Name the column in "
                    f"--ignore to drop it, or in {option} if it is known at prediction time."
                )


def join_labels(
    labels: Labels, label_indices: np.ndarray, rows: np.ndarray
) -> tuple[Labels, np.ndarray]:
    """Pair labels with rows of another table, one to one, for `check_target_leakage`.

    Args:
        labels: The labels of the table that contains the target.
        label_indices: Indices into `labels`, which may repeat.
        rows: For each of those, a related row of the other table; these may repeat too.

    Returns:
        A subset of the labels, and a distinct row for each.
    """
    _, kept = np.unique(label_indices, return_index=True)
    kept = kept[np.unique(rows[kept], return_index=True)[1]]
    return labels._replace(values=labels.values[label_indices[kept]]), rows[kept]


def check_groups_not_separated(
    sheet: Sheet, rows: np.ndarray, groups: np.ndarray, assignments: np.ndarray, subject: str
) -> None:
    """Reject a given split that puts copies of one row in different splits.

    Args:
        sheet: The table that contains the split column.
        rows: The table's row index for each entry of `groups`.
        groups: Integers that are equal for copies of one row.
        assignments: Each entry's split, as in `Split.to_assignments`.
        subject: What the copies have in common, for the message.

    Raises:
        InputError: Naming the first two rows that conflict.
    """
    order = np.flatnonzero(assignments != UNASSIGNED)
    order = order[np.argsort(groups[order], kind="stable")]
    is_conflict = (np.diff(groups[order]) == 0) & (np.diff(assignments[order]) != 0)
    conflicts = np.flatnonzero(is_conflict)
    if not conflicts.size:
        return
    first, second = (
        f"row {sheet.rows[rows[index]]} ({Split._fields[assignments[index]]})"
        for index in sorted(order[conflicts[0] : conflicts[0] + 2], key=rows.__getitem__)
    )
    group_count = len(np.unique(groups[order[conflicts]]))
    raise InputError(
        f"{sheet.name}: {first} and {second} have the same {subject} but different splits, so a "
        f"model would be scored on what it has seen (conflicts: {group_count:,}). Put "
        "them in one split, or name the split column in --ignore."
    )


def _sample_rows(target: np.ndarray, rows: np.ndarray, is_regression: bool) -> np.ndarray:
    """Return a bounded sample in random order, so that ties in a column carry no information."""
    rows = np.random.RandomState(0).permutation(rows)
    if is_regression:
        return rows[:_SAMPLE_SIZE]
    classes = target[rows].astype(int)
    class_sizes = np.bincount(classes)
    order = np.argsort(classes, kind="stable")
    ranks = np.arange(len(rows)) - classes[order].searchsorted(classes[order])
    limit = max(_SAMPLE_SIZE // max(len(class_sizes), 1), _MIN_CLASS_SAMPLE_SIZE)
    is_kept = (ranks < limit) & (class_sizes[classes[order]] >= _MIN_CLASS_SIZE)
    return np.random.RandomState(0).permutation(rows[order[is_kept]])


def _list_predictors(
    encoded: Encoded, rows: np.ndarray
) -> Iterator[tuple[str, str, np.ndarray, bool]]:
    """Yield a column, the option that keeps it, its values, and whether those are missingness."""
    start = 0
    for feature in encoded.features:
        block = encoded.table[rows, start : start + feature.width]
        start += feature.width
        if feature.kind == "category":
            is_filled = block.max(1) > 0
            yield feature.column, "--categories", is_filled, True
            yield feature.column, "--categories", np.where(is_filled, block.argmax(1), -1), False
        elif feature.kind != "vector":
            if feature.width > 1:
                yield feature.column, "--numbers", block[:, 1], True
            yield feature.column, "--numbers", block[:, 0], False


def _measure_class_agreement(sorted_target: np.ndarray) -> float:
    """Return the class-balanced fraction of rows with a neighbour of their class; 0 at chance."""
    classes = sorted_target.astype(int)
    class_sizes = np.bincount(classes)
    is_repeat = classes[1:] == classes[:-1]
    expected_changes = len(classes) - np.square(class_sizes).sum() / len(classes)
    if np.count_nonzero(~is_repeat) > _MAX_RELATIVE_CHANGES * expected_changes:
        return 0.0
    has_neighbour = np.append(is_repeat, False) | np.append(False, is_repeat)
    is_present = class_sizes > 0
    return float(np.mean(np.bincount(classes, has_neighbour)[is_present] / class_sizes[is_present]))


def _measure_explained_variance(sorted_target: np.ndarray) -> float:
    """Return the R² of the target's ranks, estimated from differences between neighbours."""
    ranks = np.sort(sorted_target).searchsorted(sorted_target)
    return float(1 - np.square(np.diff(ranks)).mean() / (2 * ranks.var()))
