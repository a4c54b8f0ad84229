"""What a finished run writes beside its record: logs, a checkpoint and embeddings."""

from pathlib import Path
from typing import Any

import numpy as np

from harness import board, storage
from harness.experiment import Experiment
from harness.seeds import Trained
from zoo import checkpoint
from zoo.data.dataset import Dataset
from zoo.data.row_history import record_history
from zoo.data.scaling import Scaling
from zoo.data.tabular.roles import NODES
from zoo.layout import Layout
from zoo.schema import nodes_of, schema_of

EMBEDDINGS = "embeddings.npz"
NAMES = (storage.RUN_FILE, checkpoint.FOLDER, EMBEDDINGS)  # and a folder for each seed


def write_logs(experiment: Experiment, trained: Trained, folder: Path) -> None:
    row = board.hparams_row(experiment.names, experiment.recipe.settings)
    for run, curves in zip(trained.runs, trained.curves, strict=True):
        scores = {part: run[part] for part in ("validation", "test")}
        board.write_run(folder / str(run["seed"]), curves, scores, row)


def write_best(experiment: Experiment, trained: Trained, folder: Path, digest: str) -> None:
    recipe, dataset, run = experiment.recipe, experiment.dataset, trained.best
    if experiment.loaded_dataset is not dataset:  # `zoo eval` compares the data as it is loaded
        digest = experiment.loaded_dataset.digest
    origin = experiment.names | run | {"load": dataset.locator, "data": digest}
    origin = {key: origin[key] for key in origin if key != "resampled"} | {"target": dataset.target}
    origin["training_precision"] = experiment.training_precision
    inputs, training = experiment.inputs[run["split"]], recipe.training
    if dataset.level == "graph":
        origin |= {"batch_size": training.batch_size, "features": dataset.features}
    elif dataset.level != "node":
        origin |= {"task": dataset.task}
    elif training.fanout:
        origin |= {"fanout": training.fanout}
    parts = (recipe.model, recipe.config, recipe.preprocessing, dataset.classes)
    weights, scaling = (
        experiment.twin.to_weights(*trained.model),
        getattr(inputs, "scaling", Scaling()),
    )
    history = record_history(dataset, run["split"], experiment.parent_history)
    saved = checkpoint.Checkpoint(
        *parts, weights, origin, scaling, Layout.of(dataset), dataset.encoding, history
    )
    checkpoint.save(saved, folder / checkpoint.FOLDER)
    points = _points(experiment, run["split"], np.asarray(trained.verdict.embeddings))
    board.write_embeddings(folder / str(run["seed"]), *points)
    if recipe.settings.get("loss") == "walks":
        trainer: Any = experiment.trainer
        ids = np.arange(len(dataset.labels))
        _, rows = trainer.exact(trained.model, inputs.validation.index, ids)
        ids = dataset.tabular.ids[NODES].astype(str) if dataset.tabular else ids
        np.savez(
            folder / EMBEDDINGS, ids=ids, embeddings=rows, format_version=storage.FORMAT_VERSION
        )


def _points(
    experiment: Experiment, split: int, embeddings: np.ndarray
) -> tuple[np.ndarray, dict[int, str], str]:
    """What the projector shows: embeddings, their labels by number, and what they are of."""
    dataset, inputs = experiment.dataset, experiment.inputs[split]
    if dataset.level == "graph":
        return embeddings, label_texts(dataset, np.sort(dataset.splits[split].test)), "graph"
    if experiment.recipe.training.fanout:
        return embeddings, label_texts(dataset, experiment.task.shown(inputs.split)), "node"
    if dataset.level == "node":
        labels = label_texts(dataset, np.arange(len(dataset.labels)))
        return embeddings[nodes_of(inputs.graph, *dataset.types)], labels, "node"
    schema = schema_of(inputs.graph)
    kinds = np.repeat(schema.types, schema.counts) if schema else ["node"] * len(embeddings)
    return embeddings, dict(enumerate(dataset.names or kinds)), "node"


def label_texts(dataset: Dataset, rows: np.ndarray) -> dict[int, str]:
    def text(label: Any) -> str:
        if dataset.target != "classes":
            return " ".join(f"{number:g}" for number in label)
        return dataset.classes[label] if label >= 0 else "unlabelled"

    return {row: text(dataset.labels[row]) for row in rows.tolist()}
