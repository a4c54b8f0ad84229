"""The split on which a checkpoint may be scored or fine-tuned."""

from zoo.checkpoint import Checkpoint
from zoo.data.catalogue import SOURCES
from zoo.data.dataset import Dataset
from zoo.data.loading import load_dataset
from zoo.data.row_history import (
    RestoredSplit,
    RowHistory,
    exclude_seen_rows,
    record_history,
    restore_recorded_split,
)
from zoo.errors import InputError
from zoo.rereading import find_training_data


def get_history(saved: Checkpoint, dataset: Dataset, reload_builtin: bool = False) -> RowHistory:
    """Return the rows that a checkpoint has seen. Formats 1 to 4 need their training data.

    Args:
        saved: The checkpoint.
        dataset: The data that it is about to be scored or fine-tuned on.
        reload_builtin: Whether a built-in training dataset may be loaded to find the rows.

    Returns:
        The stored history, or the one that the training data implies.

    Raises:
        InputError: If the checkpoint has no history and its training data is not available.
    """
    if saved.history:
        return saved.history
    origin = saved.origin
    training_data = find_training_data(saved, dataset)
    if not training_data and reload_builtin and origin["load"] in SOURCES:
        training_data = load_dataset(origin["load"], origin.get("task"), saved.layout.relation)
    if not training_data:
        raise InputError(
            f"The checkpoint does not record its training rows, and {dataset.name} is not the data "
            "that it was trained on, so a test score could include those rows. `zoo predict` "
            "still works. To record the rows, run `zoo train MODEL ORIGINAL_DATA --init CHECKPOINT "
            "--set lr=0 --set epochs=1`, and use the checkpoint that it writes."
        )
    return record_history(training_data, origin["split"], None)


def restore_split(saved: Checkpoint, history: RowHistory, dataset: Dataset) -> RestoredSplit:
    """Split a dataset so that the checkpoint is not tested on a row that it has seen.

    Args:
        saved: The checkpoint.
        history: The result of `get_history`.
        dataset: The data as it was loaded.

    Returns:
        The checkpoint's exact split if the data is unchanged, or else a safe one.
    """
    split_index = saved.origin["split"] % len(dataset.splits)
    if dataset.digest == saved.origin["data"]:
        return RestoredSplit(restore_recorded_split(history, dataset, split_index), split_index)
    return exclude_seen_rows(history, dataset, split_index)
