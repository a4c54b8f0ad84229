"""Summarizes the results, and renders them as Markdown."""

import collections
import dataclasses
import statistics
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.benchmarks.gpu_check.records import Environment, Item
from harness.report.files import TITLE
from harness.report.tables import Table, as_text, figure

_TARGET_SPEEDUP = 2


class SpeedSummary(NamedTuple):
    planned_count: int
    row_count: int  # with a speedup
    at_least_2x_count: int
    geometric_mean: float | None


def summarize_speedups(items: Sequence[Item]) -> SpeedSummary:
    """Aggregate the speedups over PyG.

    Args:
        items: The items of all stages.

    Returns:
        The row counts, and the geometric mean if any row has a speedup.
    """
    speedups = [item.result.speedup for item in items if item.result.speedup]
    return SpeedSummary(
        sum(item.stage == "speed" for item in items),
        len(speedups),
        sum(speedup >= _TARGET_SPEEDUP for speedup in speedups),
        statistics.geometric_mean(speedups) if speedups else None,
    )


def compute_stage_seconds(items: Sequence[Item]) -> dict[str, float]:
    """Compute each stage's wall time.

    Args:
        items: The items of all stages.

    Returns:
        By stage, the seconds from its first start to its latest end. Stages overlap.
    """
    times: dict[str, list[float]] = collections.defaultdict(list)
    for item in items:
        if item.start_s is not None:
            times[item.stage] += [item.start_s, item.end_s or item.start_s]
    return {stage: round(max(values) - min(values), 1) for stage, values in times.items()}


def render_report(environment: Environment, items: Sequence[Item], elapsed_s: float) -> str:
    """Render the README.

    Args:
        environment: The device, commit and versions.
        items: The items of all stages, finished or not.
        elapsed_s: Seconds since the command started.

    Returns:
        Markdown, with a section for each stage and one for errors.
    """
    versions = ", ".join(f"{name} {version}" for name, version in environment.versions.items())
    stages = collections.defaultdict(list)
    for item in items:
        stages[item.stage].append(item)
    seconds = compute_stage_seconds(items)
    rows = []
    for stage, stage_items in stages.items():
        counts = collections.Counter(item.result.status for item in stage_items)
        outcome = ", ".join(f"{count} {status}" for status, count in counts.items())
        rows.append([stage, outcome, _format_number(seconds.get(stage), ".0f")])
    sections = [
        f"{TITLE}: GPU check",
        as_text(f"Device: {environment.device}. Commit: {environment.commit}. {versions}"),
        f"Written by `make check-gpu` after {elapsed_s:.0f} s. Stages after the kernels overlap, "
        "but all other processes are suspended during a timing.",
        Table(["stage", "items", "wall time, s"], rows).markdown(),
    ]
    for stage, stage_items in stages.items():
        sections += _RENDERERS[stage](stage_items) if stage in _RENDERERS else []
    errors = list(_render_errors(items))
    return "\n\n".join(sections + (["## Errors", *errors] if errors else [])) + "\n"


def _render_kernels(items: Sequence[Item]) -> Iterator[str]:
    rows = [
        [
            kernel.name,
            _format_number(kernel.relative_error, ".1e"),
            _format_number(kernel.kernel_ms),
            _format_number(kernel.reference_ms),
            "failed" if kernel.failure else "passed",
        ]
        for item in items
        for kernel in item.result.kernels
    ]
    yield "## Kernels against their references"
    yield Table(["kernel", "relative error", "ms", "reference, ms", "status"], rows).markdown()


def _render_repeatability(items: Sequence[Item]) -> Iterator[str]:
    rows = []
    for item in items:
        cells = ["–", "–"]
        if item.result.runs:
            first, second = item.result.runs
            equal_count = len(first.digests.items() & second.digests.items())
            losses = f"{first.final_loss:.9g}, {second.final_loss:.9g}"
            cells = [f"{equal_count} of {len(first.digests)}", losses]
        rows.append([item.name, *cells, item.result.status])
    yield "## Bitwise repeatability"
    yield (
        "Two processes train the same seed, each with an empty JAX compilation cache. The arrays "
        "are the weights and the curves. Controls with `ZOO_KERNELS=0` are reported, not judged."
    )
    yield Table(["case", "identical arrays", "final losses", "status"], rows).markdown()


def _render_speed(items: Sequence[Item]) -> Iterator[str]:
    summary = summarize_speedups(items)
    names = list(dict.fromkeys(target.name for item in items for target in item.result.targets))
    time_rows = []
    memory_rows = []
    for item in items:
        times = dict.fromkeys(names, "–")
        memory = dict.fromkeys(names, "–")
        for target in item.result.targets:
            times[target.name] = "failed" if target.error else _format_number(target.step_ms)
            program = f" ({figure(target.program_mb)})" if target.program_mb else ""
            memory[target.name] = _format_number(target.peak_mb) + program
        speedup = f"{item.result.speedup:.2f}×" if item.result.speedup else "–"
        time_rows.append([item.name, *times.values(), speedup, item.result.status])
        memory_rows.append([item.name, *memory.values()])
    yield "## Training step, ms"
    yield (
        f"{summary.row_count} of {summary.planned_count} rows have a speedup: the time of the "
        "fastest PyG style that finished, over that of the slower framework with kernels on. "
        f"{summary.at_least_2x_count} reach {_TARGET_SPEEDUP}× or more, and the geometric mean is "
        f"{_format_number(summary.geometric_mean, '.2f')}×. On batches, the time is for an epoch."
    )
    yield Table(["workload", *names, "speedup", "status"], time_rows).markdown()
    yield "## Peak memory, MB"
    yield (
        "The GPU allocator's peak (on CPU, the process's), which includes compilation and "
        "autotuning. In parentheses: the arguments, outputs and temporaries of the XLA program."
    )
    yield Table(["workload", *names], memory_rows).markdown()


def _render_agreement(items: Sequence[Item]) -> Iterator[str]:
    rows = []
    for item in items:
        agreement = item.result.agreement
        errors = dataclasses.astuple(agreement) if agreement else (None,) * 4
        cells = [_format_number(error, ".2g") for error in errors]
        rows.append([item.name, *cells, item.result.status])
    header = ["model", "outputs", "gradients", "training", "initialisation", "status"]
    yield "## Linen and Equinox parity"
    yield Table(header, rows).markdown()


def _render_errors(items: Sequence[Item]) -> Iterator[str]:
    for item in items:
        errors = {f"{item.name}, {target.name}": target.error for target in item.result.targets}
        for name, error in ({item.name: item.result.error} | errors).items():
            if error:
                yield f"{as_text(f'{item.stage}, {name}')}:\n\n{textwrap.indent(error, ' ' * 4)}"


def _format_number(value: float | None, specification: str = "") -> str:
    if value is None:
        return "–"
    return format(value, specification) if specification else figure(value)


_RENDERERS = {
    "kernels": _render_kernels,
    "repeatability": _render_repeatability,
    "speed": _render_speed,
    "agreement": _render_agreement,
}
