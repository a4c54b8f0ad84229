"""`python -m harness.peers.commands --pyg PYTHON`: whole commands, with import and compilation."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness import environment, storage
from harness.report import files
from harness.report.outcomes import show
from harness.report.tables import Table, figure
from zoo.data.catalogue import SOURCES
from zoo.data.download import fetch

_TRAININGS = (("gcn", 10), ("gat", 10), ("gcn", 1), ("gat", 1), ("sgc", 1))
_TRIES = 3
_ENOUGH = {"empty": 3, "warm": 10}  # times our seconds, after which the peer is stopped


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m harness.peers.commands", description=__doc__)
    parser.add_argument("--pyg", required=True)
    parser.add_argument("--out", type=Path, default=storage.LOCAL / "commands")
    arguments = parser.parse_args()
    files.check_writable(out := arguments.out)
    with tempfile.TemporaryDirectory() as scratch:
        header = ["command", "caches empty", "caches warm", "PyG's script"]
        table = Table(header, list(_rows(arguments.pyg, Path(scratch))))
    sections = [
        f"{files.TITLE}: whole commands, in seconds",
        "Written by `make peers-commands`; `docs/speed.md` gives the method.",
        table.markdown(),
        files.environment_table([environment.describe()]).markdown(),
    ]
    out.mkdir(parents=True, exist_ok=True)
    (out / files.REPORT).write_text("\n\n".join(sections) + "\n", "utf-8")
    show([table, f"Report: {out}"])


def _rows(python: str, scratch: Path) -> Iterator[list[str]]:
    cora = next(iter(fetch(SOURCES["cora"]).values())).parent
    for place in ("cora", "Cora/raw"):  # where the zoo and PyG look
        shutil.copytree(cora, scratch / place)
    script = [python, Path(__file__).with_name("pyg_script.py")]
    _seconds([*script, "sgc", 1, scratch])  # PyG converts the data once
    for model, seeds in _TRAININGS:
        words, out = f"train {model} cora --seeds {seeds}", scratch / f"{model}-{seeds}"
        ours = _zoo([*words.split(), "--out", out], scratch)
        limit = max(times * ours[caches] for caches, times in _ENOUGH.items())
        try:
            theirs = figure(_seconds([*script, model, seeds, scratch], timeout=limit))
        except subprocess.TimeoutExpired:
            theirs = f"stopped at {figure(limit)}"
        yield [f"zoo {words}", *map(figure, ours.values()), theirs]
    for words in ("predict RUN", "--help", "list models"):
        command = [scratch / "gcn-1" if word == "RUN" else word for word in words.split()]
        yield [f"zoo {words}", *map(figure, _zoo(command, scratch).values()), "–"]


def _zoo(words: Sequence[Any], scratch: Path) -> dict[str, float]:
    cache, command = tempfile.mkdtemp(dir=scratch), [Path(sys.executable).with_name("zoo"), *words]
    env = os.environ | {"ZOO_CACHE": cache, "NUMBA_CACHE_DIR": cache, "ZOO_DATA": str(scratch)}
    empty, *warm = (_seconds(command, env=env) for _ in range(1 + _TRIES))
    return {"empty": empty, "warm": statistics.median(warm)}


def _seconds(command: Sequence[Any], **options: Any) -> float:
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True, **options)
    return time.perf_counter() - began


if __name__ == "__main__":
    main()
