"""Collects finished items, and rewrites the output files after each."""

import dataclasses
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from harness import storage
from harness.benchmarks.gpu_check import report
from harness.benchmarks.gpu_check.records import CheckResult, Environment, Item
from harness.report.files import REPORT

RESULTS_FILE = "results.json"


class ResultStore:
    """Thread-safe results. Items are "unfinished" until recorded, so a kill needs no cleanup.

    Args:
        output_directory: Where `results.json` and `README.md` are written.
        keys: The stage and the name of every planned item.
    """

    def __init__(self, output_directory: Path, keys: Iterable[tuple[str, str]]) -> None:
        self.output_directory = output_directory
        self.environment = Environment()
        self.items = {key: Item(*key) for key in keys}
        self._start_time = time.monotonic()
        self._lock = threading.RLock()
        self.write_files()

    @property
    def elapsed_s(self) -> float:
        return round(time.monotonic() - self._start_time, 1)

    @property
    def has_passed(self) -> bool:
        return all(item.result.status in ("passed", "reported") for item in self.items.values())

    def mark_started(self, key: tuple[str, str]) -> None:
        """Store an item's start time, unless it has one.

        Args:
            key: Its stage and name.
        """
        with self._lock:
            if self.items[key].start_s is None:
                self.items[key] = dataclasses.replace(self.items[key], start_s=self.elapsed_s)

    def record_result(self, key: tuple[str, str], result: CheckResult) -> None:
        """Store an item's outcome, print it and rewrite the files.

        Args:
            key: Its stage and name.
            result: Its outcome.
        """
        with self._lock:
            end_s = self.elapsed_s
            self.items[key] = dataclasses.replace(self.items[key], result=result, end_s=end_s)
            self.write_files()
            speedup = f", {result.speedup:.2f}x" if result.speedup else ""
            print(f"{end_s:6.1f} s  {' '.join(key)}: {result.status}{speedup}", flush=True)

    def write_files(self) -> None:
        """Replace both files atomically."""
        with self._lock:
            items = list(self.items.values())
            versions = dict(self.environment.versions)
            for item in items:
                for target in item.result.targets:
                    versions = versions | target.versions
            environment = dataclasses.replace(self.environment, versions=versions)
            record = dataclasses.asdict(environment) | {
                "passed": self.has_passed,
                "elapsed_s": self.elapsed_s,
                "stage_seconds": report.compute_stage_seconds(items),
                "speed": report.summarize_speedups(items)._asdict(),
                "items": [dataclasses.asdict(item) for item in items],
            }
            storage.write_record(self.output_directory / RESULTS_FILE, record)
            text = report.render_report(environment, items, self.elapsed_s)
            with storage.drafting(self.output_directory / REPORT) as temporary_path:
                temporary_path.write_text(text, "utf-8")
