"""TensorBoard logs, written without TensorFlow. Every run has the same tags, so curves overlay."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins import projector
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from harness.delimited import escape_formula

_CURVES = ("train/loss", "validation/loss", "validation/score")
EVENT_FILES = "events.out.tfevents.*.zoo"
MOST_POINTS = 10_000  # the projector draws no more than this by t-SNE


def write_run(
    folder: Path, curves: np.ndarray, scores: Mapping[str, float], settings: Mapping[str, Any]
) -> None:
    """One seed: its curves, with a row for every epoch; its final scores; its row in HParams."""
    write_epochs(folder, dict(enumerate(curves.tolist(), 1)), scores, settings)


def write_epochs(
    folder: Path,
    curves: Mapping[int, Sequence[float]],
    scores: Mapping[str, float],
    settings: Mapping[str, Any],
) -> None:
    """The same, with curves for only some epochs."""
    shown = {key: "none" if value is None else value for key, value in settings.items()}
    summaries = [(0, hparams_pb(shown))]
    for epoch, row in curves.items():
        summaries.append((epoch, _scalars(dict(zip(_CURVES, row, strict=True)))))
    summaries.append(
        (max(curves, default=0), _scalars({f"final/{name}": v for name, v in scores.items()}))
    )
    _write_events(folder, summaries)


def hparams_row(names: Mapping[str, str], settings: Mapping[str, Any]) -> dict[str, Any]:
    """HParams opens on the first five columns that vary, in the order of their names."""
    return {f"_{key}": name for key, name in names.items()} | dict(settings)


def write_curves(folder: Path, points: Mapping[int, Mapping[str, float]]) -> None:
    """Scalars by any step, such as depth."""
    _write_events(folder, [(step, _scalars(values)) for step, values in points.items()])


def write_embeddings(
    folder: Path, embeddings: np.ndarray, labels: Mapping[int, str], level: str
) -> None:
    """For the projector: all, or an even sample. `labels` go by node or graph number."""
    places = np.unique(np.linspace(0, len(embeddings) - 1, MOST_POINTS).round().astype(int))
    embeddings[places].astype("<f4").tofile(folder / f"{level}s.bytes")
    rows = (f"{_format_label(labels[n])}\t{n}\n" for n in np.array(list(labels))[places])
    (folder / f"{level}s.tsv").write_text(f"class\t{level}\n" + "".join(rows), "utf-8")
    config = projector.ProjectorConfig()
    config.embeddings.add(
        tensor_name=f"{level}s",
        tensor_path=f"{level}s.bytes",
        tensor_shape=[len(places), embeddings.shape[1]],
        metadata_path=f"{level}s.tsv",
    )
    projector.visualize_embeddings(str(folder), config)


def _format_label(label: str) -> str:
    """The projector's TSV has no quoting, but a spreadsheet evaluates a quoted formula too."""
    label = " ".join(label.split())
    return f"'{label}" if label.startswith('"') else escape_formula(label)


def _write_events(folder: Path, summaries: list[tuple[int, Summary]]) -> None:
    """In place of those that the zoo wrote there before."""
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob(EVENT_FILES):
        old.unlink()
    now = time.time()
    with (folder / f"events.out.tfevents.{int(now)}.zoo").open("wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
        for step, summary in summaries:
            writer.write(Event(wall_time=now, step=step, summary=summary).SerializeToString())


def _scalars(values: Mapping[str, float]) -> Summary:
    return Summary(value=[Summary.Value(tag=tag, simple_value=v) for tag, v in values.items()])
