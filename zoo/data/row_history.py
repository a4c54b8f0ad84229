"""The rows that a model was trained or selected on, and splits that keep them out of test."""

import io
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from zoo.data.dataset import TEST, TRAIN, UNASSIGNED, VALIDATION, Dataset, Split
from zoo.data.keys import firsts
from zoo.data.row_keys import compute_row_keys
from zoo.data.triples import with_triple_split
from zoo.errors import InputError


class RowHistory(NamedTuple):
    """Sorted keys from `compute_row_keys`, by split."""

    train: np.ndarray  # of the model and of every model that it was initialised from
    validation: np.ndarray  # likewise
    test: np.ndarray  # of the last run only: a row that it cleared, no later run has trained on
    assignments: np.ndarray  # the last run's `Split.to_assignments`

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Parse the output of `to_bytes`."""
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            return cls(*(archive[name] for name in cls._fields))

    def to_bytes(self) -> bytes:
        """Serialise the arrays as an `.npz` archive."""
        buffer = io.BytesIO()
        np.savez(buffer, **self._asdict())
        return buffer.getvalue()


class RestoredSplit(NamedTuple):
    """A dataset whose split at `split_index` tests on no row that a model has seen."""

    dataset: Dataset
    split_index: int | None  # None if the model knows none of the rows, so any split is safe
    note: str = ""  # what changed, for the user


def record_history(dataset: Dataset, split_index: int, parent: RowHistory | None) -> RowHistory:
    """Record the rows of one training run.

    Args:
        dataset: The data that the run used.
        split_index: The index of its split in `dataset.splits`.
        parent: The history of the checkpoint that the run was initialised from, if any.

    Returns:
        The history to store in the run's checkpoint.
    """
    split = dataset.splits[split_index]
    row_keys = compute_row_keys(dataset)
    key_sets = []
    for code, rows in enumerate(split):
        inherited = [parent[code]] if parent and code != TEST else []
        keys = np.concatenate([*(candidates[rows] for candidates in row_keys), *inherited])
        keys.sort()
        key_sets.append(keys[firsts(keys)])
    return RowHistory._make([*key_sets, split.to_assignments(len(dataset.labels))])


def merge_histories(histories: Sequence[RowHistory]) -> RowHistory:
    """Return the union of some histories. A row that any of them has seen counts as seen."""
    key_sets = [np.unique(np.concatenate(keys)) for keys in zip(*histories, strict=True)]
    return RowHistory._make([*key_sets[:-1], histories[-1].assignments])


def restore_recorded_split(history: RowHistory, dataset: Dataset, split_index: int) -> Dataset:
    """Give a dataset exactly the split that a run used on it.

    Args:
        history: The run's history.
        dataset: The run's data, unchanged.
        split_index: The index of the split that the run started from.

    Returns:
        The dataset with that split at `split_index`.
    """
    assignments = dataset.splits[split_index].to_assignments(len(dataset.labels))
    if np.array_equal(assignments, history.assignments):
        return dataset
    return _with_assignments(dataset, history.assignments)


def exclude_seen_rows(history: RowHistory, dataset: Dataset, split_index: int) -> RestoredSplit:
    """Split changed data so that no row in a model's history is tested on.

    In a random split, a known row keeps its former split and a new row takes the sampled one.
    A given split stays as it is, except that seen rows leave its test set.

    Args:
        history: The model's history.
        dataset: Any labelled dataset.
        split_index: The split to prefer, among those with the most unseen test rows.

    Returns:
        The dataset with the safe split.

    Raises:
        InputError: If the remaining rows cannot be scored.
    """
    former = _look_up_rows(history, dataset)
    if (former == UNASSIGNED).all():
        return RestoredSplit(dataset, None)
    is_seen = (former == TRAIN) | (former == VALIDATION)
    unseen_counts = [np.count_nonzero(~is_seen[split.test]) for split in dataset.splits]
    if unseen_counts[split_index] < max(unseen_counts):
        split_index = int(np.argmax(unseen_counts))
    assignments = dataset.splits[split_index].to_assignments(len(dataset.labels))
    is_leaked = is_seen & (assignments == TEST)
    if dataset.has_random_split:
        is_known = (former != UNASSIGNED) & (assignments != UNASSIGNED)
        assignments[is_known] = former[is_known]
        if dataset.level == "link":
            _rebalance_non_links(assignments, former, dataset.labels[:, 0] == 1)
        change = "the rows that the checkpoint knows keep their split"
    else:
        assignments[is_leaked] = UNASSIGNED
        change = f"{is_leaked.sum():,} test rows that the checkpoint has seen are excluded"
    dataset = _with_assignments(dataset, assignments)
    split = dataset.splits[split_index]
    _check_scorable(dataset, split, int(is_seen.sum()))
    sizes = ", ".join(f"{len(rows):,} {name}" for name, rows in split._asdict().items())
    return RestoredSplit(dataset, split_index, f"split used: {sizes}; {change}")


def _look_up_rows(history: RowHistory, dataset: Dataset) -> np.ndarray:
    """Return each row's former split, by the first of its keys that the history contains."""
    former = np.full(len(dataset.labels), UNASSIGNED, np.int8)
    for keys in compute_row_keys(dataset):
        rows = np.flatnonzero(former == UNASSIGNED)
        rows = rows[np.argsort(keys[rows])]  # a search for sorted keys stays in the cache
        queries = keys[rows]
        for code in (TEST, VALIDATION, TRAIN):  # a key in several splits takes the last
            stored = history[code]
            matches = stored.take(stored.searchsorted(queries), mode="clip") == queries
            former[rows[matches]] = code
    return former


def _rebalance_non_links(assignments: np.ndarray, former: np.ndarray, is_link: np.ndarray) -> None:
    """Divide the non-links between validation and test in the ratio of the links, in place."""
    test_fraction = np.sum(assignments[is_link] == TEST) / max(
        np.sum(assignments[is_link] != TRAIN), 1
    )
    non_links = np.flatnonzero(~is_link)
    candidates = np.concatenate([non_links[former[non_links] == c] for c in (TEST, UNASSIGNED)])
    assignments[non_links] = VALIDATION
    assignments[candidates[: round(test_fraction * len(non_links))]] = TEST


def _with_assignments(dataset: Dataset, assignments: np.ndarray) -> Dataset:
    split = Split.from_assignments(assignments)
    if dataset.level == "triple":
        return with_triple_split(dataset, split)
    return dataset.replace(splits=(split,) * len(dataset.splits))


def _check_scorable(dataset: Dataset, split: Split, seen_count: int) -> None:
    is_binary = dataset.target == "classes" and len(dataset.classes) == 2
    needs_two_labels = dataset.level == "link" or (is_binary and dataset.level != "triple")
    for name, rows in reversed(split._asdict().items()):
        if not rows.size:
            problem = "is empty"
        elif needs_two_labels and name != "train" and np.ptp(dataset.labels[rows]) == 0:
            problem = "has only one class"
        else:
            continue
        hint = "Add labelled rows, or train from scratch."
        if not dataset.has_ids:
            hint += " Rows without ids are matched by their features; a table's by its id column."
        raise InputError(
            f"The checkpoint was trained or selected on {seen_count:,} rows of {dataset.name}. "
            f"With those kept out of test, the {name} split {problem}. {hint}"
        )
