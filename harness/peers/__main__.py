"""`python -m harness.peers --pyg PYTHON --dgl PYTHON`, with each peer's own interpreter."""

import argparse
import contextlib
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
from tqdm import tqdm

from harness import environment, storage
from harness.peers import floor
from harness.peers.race import JAX_PLATFORMS, Race, contenders, save_data
from harness.peers.report import write_report
from harness.peers.workloads import WORKLOADS, Workload
from harness.report.files import check_writable
from harness.report.outcomes import show


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m harness.peers", description=__doc__)
    parser.add_argument("--pyg", required=True)
    parser.add_argument("--dgl", help="needed on CPU")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--together", type=int, default=1, help="workloads to compile at once")
    parser.add_argument("--only", nargs="+", default=[], metavar="MODEL|DATA|MODEL.DATA|FAMILY")
    parser.add_argument("--without", nargs="+", default=[], metavar="LIBRARY[.STYLE]")
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    only, device = set(arguments.only), arguments.device
    out = arguments.out or storage.LOCAL / ("peers" if device == "cpu" else "peers-gpu")
    chosen = [w for w in WORKLOADS if contenders(w, device) and (not only or only & w.aliases)]
    if not chosen:
        parser.error(f"no workload for {device} has any of these names")
    if device == "cpu" and not arguments.dgl:
        parser.error("--dgl is needed on CPU")
    check_writable(out)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # all share the card
    jax.config.update("jax_platforms", JAX_PLATFORMS[device])

    for first in tqdm(range(0, len(chosen), arguments.together), disable=None):
        _time(chosen[first : first + arguments.together], arguments, out)
    cells = (path for workload in WORKLOADS if (path := _cell(out, workload)).exists())
    records = [row for path in cells for row in storage.read_record(path)["rows"]]
    times = write_report(records, out)
    show([*times, f"Report: {out}"])


def _time(workloads: Sequence[Workload], arguments: argparse.Namespace, out: Path) -> None:
    pythons = {"pyg": arguments.pyg, "dgl": arguments.dgl, "pykeen": arguments.pyg}
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        races = []
        for workload in workloads:
            save_data(workload, data := Path(scratch) / f"{workload.name}.npz")
            entered = contenders(workload, arguments.device, arguments.without)
            races.append(
                stack.enter_context(Race(workload, entered, data, pythons, arguments.device))
            )
        entries = [(race, who) for race in races for who in race.entered]
        # On the large graphs the contenders' peaks of memory would add up.
        alone = arguments.device == "cpu" and {"big", "products"} & {w.data for w in workloads}
        with ThreadPoolExecutor(1 if alone else len(os.sched_getaffinity(0))) as threads:
            list(threads.map(Race.prepare, *zip(*entries, strict=True)))
        for race in races:
            rows = [environment.describe() | row for row in race.run()]
            for who, error in race.errors.items():
                tqdm.write(f"Skipped {'.'.join(who)} on {race.workload.name}. {error}")
            rows[0]["ceilings"] = floor.ceilings()
            storage.write_record(_cell(out, race.workload), {"rows": rows})


def _cell(out: Path, workload: Workload) -> Path:
    """Rows that `--only` leaves out keep their last result."""
    return out / "cells" / f"{workload.name}.json"


main()
