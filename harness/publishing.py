"""A suite's results as they are committed, without checkpoints and logs; and the way back."""

import gzip
import json
import shutil
import statistics
from pathlib import Path

import numpy as np

import zoo
from harness import board, overwriting, storage
from harness.cells import cell_files
from harness.report import files
from harness.run_files import label_texts
from harness.storage import Record
from zoo.data.dataset import reading
from zoo.errors import InputError

CELLS = "cells.json.gz"
_PROJECTED = ("gcn-citeseer", "gat-citeseer", "gin-mutag", "complex-umls")


def publish(run: Path, target: Path, overwrite: bool = False) -> list[Path]:
    """Copy a suite's report, and pack its cells into the same directory.

    Args:
        run: The directory that `zoo bench` or `zoo depth` wrote.
        target: The directory to publish to.
        overwrite: Whether to replace a user's files, and results that `run` does not repeat.

    Returns:
        The files that were written.
    """
    if not (run / "cells").is_dir() or not (run / files.REPORT).is_file():
        raise InputError(f"There is no report in {run}. Run `zoo bench` first.")
    candidates = (
        files.REPORT,
        *files.CSV_COLUMNS,
        *overwriting.list_linked_plots(run / files.REPORT),
    )
    names = [name for name in candidates if (run / name).exists()]
    cells = {path.stem: storage.read_record(path) for path in cell_files(run)}
    files.check_writable(target, names, files.read_title(run), overwrite)
    if not overwrite:
        _check_published_cells(target, cells)
    packed = json.dumps({"format_version": storage.FORMAT_VERSION, "cells": cells}).encode()
    with storage.drafting(target / CELLS) as temporary_path:
        temporary_path.write_bytes(gzip.compress(packed, mtime=0))
    with overwriting.record_generated(target, names, overwrite):
        copies = [Path(shutil.copy(run / name, target)) for name in names]
    return [*copies, target / CELLS]


def _check_published_cells(target: Path, cells: dict[str, Record]) -> None:
    """Each published result must be replaced by one of the same name and data."""
    path = target / CELLS
    if not path.exists():
        overwriting.check_absent(target / files.REPORT, overwrite=False)  # its data is unknown
        return
    try:
        published_cells = _unpacked(path)
    except InputError:
        overwriting.reject_conflict(path, "was not written by zoo publish", overwrite=False)
        return
    for name, published in published_cells.items():
        if published["status"] != "ok":
            continue
        if cells.get(name, {}).get("status") != "ok":
            problem = f"contains the result {name}, which the new results lack"
            overwriting.reject_conflict(path, problem, overwrite=False)
        overwriting.check_same_data(path, published, cells[name].get("data"), overwrite=False)


def restore(results: Path, out: Path) -> int:
    """Write the cells, their report and TensorBoard logs to a new folder. Returns how many."""
    overwriting.check_absent(out, overwrite=None)
    cells = _unpacked(results / CELLS)
    out.parent.mkdir(parents=True, exist_ok=True)
    with storage.replacing(out) as draft:
        for name, cell in cells.items():
            storage.write_record(draft / "cells" / f"{Path(name).name}.json", cell)
            if (cell["kind"], cell["status"]) == ("train", "ok"):
                _write_means(cell, draft / "means")
        records = list(cells.values())
        with overwriting.record_generated(draft, files.list_report_files(records), overwrite=False):
            files.write_report(records, draft)
        for name in _PROJECTED:
            _write_embeddings(name, draft / "pretrained" / name)
    return len(cells)


def _unpacked(path: Path) -> dict[str, Record]:
    if not path.is_file():
        raise InputError(f"There is no {path}. Give a folder that `zoo publish` wrote.")
    with reading(path):
        packed = json.loads(gzip.decompress(path.read_bytes()))
        if not isinstance(packed, dict) or "format_version" not in packed:
            raise InputError("`zoo publish` did not write it")
        if (version := packed["format_version"]) != storage.FORMAT_VERSION:
            raise InputError(
                f"It has format {version}; this release reads {storage.FORMAT_VERSION}"
            )
        return packed["cells"]


def _write_means(cell: Record, folder: Path) -> None:
    """One TensorBoard run for all of a cell's seeds."""
    names = {key: cell[key] for key in ("dataset", "model", "framework")}
    validation = statistics.fmean(run["validation"] for run in cell["runs"])
    board.write_epochs(
        folder.joinpath(*(storage.file_name(name).lstrip(".") for name in names.values())),
        {epoch: row for epoch, *row in cell.get("curve", ())},
        {"validation": validation, "test": cell["mean"]},
        board.hparams_row(names, cell["settings"]),
    )


def _write_embeddings(name: str, folder: Path) -> None:
    """For the projector, from a pretrained model, since the cells hold none."""
    model = zoo.load_pretrained(name)
    dataset = zoo.load_dataset(model.checkpoint.origin["load"])
    embeddings = model.embed(dataset.graph)
    labels = dict(enumerate(dataset.names)) or label_texts(dataset, np.arange(len(embeddings)))
    board.write_curves(folder, {})  # TensorBoard looks only into folders with events
    board.write_embeddings(
        folder, embeddings, labels, "graph" if dataset.level == "graph" else "node"
    )
