"""Runs work cell by cell. Each finished cell is a file, so a killed run loses little."""

import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from harness import environment, overwriting, storage, workers
from harness.precision import get_training_precision
from harness.storage import Record
from zoo.configs import FRAMEWORKS
from zoo.data.catalogue import SOURCES
from zoo.errors import InputError


@dataclasses.dataclass(frozen=True)
class Cell:
    names: dict[str, Any]  # its kind, then what it is about
    depends_on: Any  # beside the code, the device and the libraries
    run: Callable[[], Record]
    shard: list[int] | None = None  # its number, and of how many
    data: str | None = None  # the digest of its dataset
    # Called with its stored record and `overwrite`, if `run` writes files of its own.
    check_output: Callable[[Record, bool], None] | None = None

    @property
    def title(self) -> str:
        return "/".join(str(name) for name in self.names.values() if name)

    @property
    def is_check(self) -> bool:
        """On tiny graphs, so that nearly all its time goes to compiling."""
        return self.names["kind"] in ("agree", "expressiveness")

    def file_in(self, out: Path) -> Path:
        return out / "cells" / f"{storage.file_name(self.title.replace('/', '.'))}.json"

    @property
    def fingerprint(self) -> str:
        where = environment.describe()
        machine = (where["device"], where["versions"], os.environ.get("ZOO_KERNELS"))
        precision = get_training_precision("f32")  # JAX_DEFAULT_MATMUL_PRECISION can change it
        return storage.digest([self.depends_on, machine, precision, environment.code_digest()])


def bring_up_to_date(
    cells: Sequence[Cell],
    out: Path,
    keep: bool = False,
    jobs: int | None = 1,
    overwrite: bool = False,
) -> list[Record]:
    """Run the cells that are missing, failed or, unless `keep`, outdated. Returns them all.

    `jobs` of them run at once; None leaves the number to the machine. Without `overwrite`, none
    runs if any would replace a result of other data.
    """
    if jobs and jobs > 1 and jax.default_backend() == "tpu":
        raise InputError(
            f"--jobs {jobs} cannot run on a TPU, which only one process can open. "
            "Pass --jobs 1, or divide the suite among machines with --shard."
        )
    records: dict[str, Record] = {}

    def finish(cell: Cell, record: Record, outcome: str) -> None:
        records[cell.title] = record
        print(f"[{len(records)}/{len(cells)}] {cell.title}: {outcome}", file=sys.stderr)

    for cell in cells:
        record = overwriting.read_result(cell.file_in(out), overwrite)
        if record.get("status") == "ok" and (keep or record["fingerprint"] == cell.fingerprint):
            finish(cell, record, "kept")
        else:
            _check_replaceable(cell, record, out, overwrite)
    left = [cell for cell in cells if cell.title not in records]
    count = jobs or workers.usual_count(len(left))
    shared = {"shared": True} if count > 1 and jax.default_backend() != "cpu" else {}
    if count > 1:  # twins at the same time would each compile the same kernels
        left.sort(key=lambda cell: cell.names.get("framework") == FRAMEWORKS[1])
    for hasty in (False, True):
        own = [cell for cell in left if cell.is_check == hasty]
        runs = [functools.partial(_run, cell.run) for cell in own]
        for place, found in workers.results(runs, count, hasty):
            stamp = {"fingerprint": (cell := own[place]).fingerprint, "shard": cell.shard}
            stamp |= {"data": cell.data} if cell.data else {}
            storage.write_record(cell.file_in(out), record := cell.names | found | stamp | shared)
            finish(cell, record, record.get("error", "ok"))
    return [records[cell.title] for cell in cells]


def finished_cells(out: Path) -> list[Record]:
    """Every cell in the folder, also those of earlier runs with other models or data."""
    return [storage.read_record(path) for path in cell_files(out)]


def cell_files(out: Path) -> list[Path]:
    return sorted((out / "cells").glob("[!.]*.json"))


def _check_replaceable(cell: Cell, previous: Record, out: Path, overwrite: bool) -> None:
    if previous.get("status") == "ok":
        path = cell.file_in(out)
        overwriting.check_same_data(path, previous, cell.data, overwrite)
        # Older releases stored no digest with a depth result. Only a catalogue name implies one.
        if cell.data and "data" not in previous and cell.names["dataset"] not in SOURCES:
            overwriting.reject_conflict(path, "contains a result of unknown data", overwrite)
    if cell.check_output:
        cell.check_output(previous, overwrite)


def _run(run: Callable[[], Record]) -> Record:
    try:
        record = run()
    except Exception as error:  # whatever one cell does, the others go on
        record = {"error": f"{type(error).__name__}: {error}"}
    jax.clear_caches()  # no other cell runs these programs, and hundreds would fill the memory
    return record | {"status": "failed" if "error" in record else "ok"} | environment.describe()
