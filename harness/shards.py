"""A suite divided among machines, and their folders merged again."""

import dataclasses
import filecmp
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness import overwriting, run_files, storage
from harness.cells import Cell, cell_files
from harness.report import files
from harness.storage import Record
from zoo.errors import InputError


def share(cells: Iterable[Cell], number: int, count: int) -> list[Cell]:
    """Shard `number`, from 1, of `count`. Twins stay together, so one machine times both."""
    groups: dict[str, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(str(cell.names | {"framework": None}), []).append(cell)
    own = list(groups.values())[number - 1 :: count]
    if not own:
        raise InputError(f"The suite has {len(groups)} jobs, so none is left for shard {number}.")
    return [dataclasses.replace(cell, shard=[number, count]) for group in own for cell in group]


def merge(sources: Sequence[Path], out: Path, overwrite: bool) -> list[Record]:
    """Copy their cells and runs to `out`. Nothing is copied if any other result would be lost."""
    found = {path.name: (out, storage.read_record(path)) for path in cell_files(out)}
    for source in sources:
        if not cell_files(source):
            raise InputError(f"There are no results in {source}. Give folders of `zoo bench`.")
        for path in cell_files(source):
            record, (other, old) = storage.read_record(path), found.get(path.name, (None, {}))
            if old == record or (old.get("status"), record["status"]) == ("ok", "failed"):
                continue
            if old.get("status") == "ok":
                problem = f"and {other} hold different results for {path.stem}"
                overwriting.reject_conflict(source, problem, overwrite)
            found[path.name] = source, record
    records = [record for _, record in found.values()]
    files.check_writable(out, files.list_report_files(records), files.TITLE, overwrite)
    incoming = {name: entry for name, entry in found.items() if entry[0] != out}
    run_paths = [(source, _find_run(record, source)) for source, record in incoming.values()]
    copies = [(source / run, out / run) for source, run in run_paths if run]
    for source_run, target_run in copies:
        _check_run_replaceable(source_run, target_run, overwrite)
    for source_run, target_run in copies:
        with storage.exclusive(target_run), storage.replacing(target_run) as temporary_directory:
            shutil.copytree(source_run, temporary_directory, dirs_exist_ok=True)
    for name, (_, record) in incoming.items():
        storage.write_record(out / "cells" / name, record)
    return records


def missing(records: Sequence[Record]) -> list[str]:
    """The shards that others among these were divided from, but that gave no cell."""
    seen = {tuple(record["shard"]) for record in records if record.get("shard")}
    wanted = {(number + 1, count) for _, count in seen for number in range(count)}
    return [f"{number}/{count}" for number, count in sorted(wanted - seen)]


def _find_run(record: Record, source: Path) -> Path | None:
    """Return the cell's run directory, relative to `source`, if it has one."""
    if record["kind"] != "train":
        return None
    run = Path(*(record[key] for key in ("dataset", "model", "framework")))
    is_inside_source = ".." not in run.parts and not run.is_absolute()
    return run if is_inside_source and (source / run).is_dir() else None


def _check_run_replaceable(source_run: Path, target_run: Path, overwrite: bool) -> None:
    overwriting.check_run_contents(target_run, run_files.NAMES)
    previous_path = target_run / storage.RUN_FILE
    if previous_path.exists() and not filecmp.cmp(
        previous_path, source_run / storage.RUN_FILE, shallow=False
    ):
        overwriting.reject_conflict(target_run, "contains a different run", overwrite)
