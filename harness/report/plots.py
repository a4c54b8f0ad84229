"""The report's pictures."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from harness.overwriting import PLOT_SOFTWARE
from harness.report.tables import METRIC_NAMES, by_dataset, twin_mean
from harness.storage import Record
from zoo.configs import FRAMEWORKS

COLOURS = {"linen": "#0072b2", "equinox": "#e69f00"}


def plot_accuracy(records: Sequence[Record], path: Path) -> None:
    def draw(axes: Any, y: float, record: Record) -> None:
        name = record["framework"]
        factor, label = _score_axis(record)
        mean, std = factor * record["mean"], factor * record["std"]
        axes.errorbar(mean, y, xerr=std, fmt="o", color=COLOURS[name], label=name)
        if record["published"] is not None:
            axes.plot(
                factor * record["published"], round(y), "k|", markersize=18, label="published"
            )
        axes.set_xlabel(label)

    _panels(records, draw, path)


def plot_speed(records: Sequence[Record], path: Path) -> None:
    def draw(axes: Any, y: float, record: Record) -> None:
        name = record["framework"]
        axes.plot(record["step_ms"], y, "o", color=COLOURS[name], label=name)
        _time_axis(axes, "training step, ms")

    _panels(records, draw, path)


def plot_time(records: Sequence[Record], path: Path) -> None:
    """A panel per dataset, and a point per model: the mean of its twins."""
    datasets = by_dataset(records)
    columns = min(len(datasets), 2)
    figure = Figure((6.2 * columns, 4.2 * (rows := -(-len(datasets) // 2))), layout="constrained")
    for number, (dataset, models) in enumerate(datasets.items(), 1):
        axes, points = figure.add_subplot(rows, columns, number), {}
        for model, pair in models.items():
            factor, label = _score_axis(next(iter(pair.values())))
            points[model] = twin_mean(pair, "train_s"), factor * twin_mean(pair, "mean")
        axes.plot(*zip(*points.values(), strict=True), "o", color=COLOURS["linen"], markersize=5)
        axes.set(title=dataset, ylabel=label)
        _time_axis(axes, "training a seed, s")
        axes.margins(0.12)
        axes.grid(color="0.9")
        _name_points(axes, points)
    finish(figure, path)


def plot_agreement(records: Sequence[Record], limits: Mapping[str, float], path: Path) -> None:
    figure = Figure((max(5, 0.36 * len(records)), 3.8), layout="constrained")
    axes = figure.add_subplot()
    for (kind, limit), marker in zip(limits.items(), "ox+.", strict=True):
        shares = [np.nan if each.get(kind) is None else each[kind] / limit for each in records]
        axes.plot([each["model"] for each in records], shares, marker, label=kind, clip_on=False)
    axes.axhline(1, color="black", linewidth=1, label="limit")
    axes.set_yscale("symlog", linthresh=1e-8)  # a gap is often exactly 0
    axes.set(ylabel="gap over its limit", ylim=(0, None))
    axes.tick_params("x", rotation=90)
    finish(figure, path)


def finish(figure: Figure, path: Path) -> None:
    """Add one legend for all panels, and save."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    look: dict[str, Any] = {"loc": "outside lower center", "ncols": 5, "frameon": False}
    if entries:
        figure.legend(entries.values(), entries, **look)
    figure.savefig(path, dpi=110, metadata={"Software": PLOT_SOFTWARE})


def _panels(
    records: Sequence[Record], draw: Callable[[Any, float, Record], None], path: Path
) -> None:
    """A panel per dataset, with a row per model and the twins side by side in it."""
    datasets = sorted(by_dataset(records).items(), key=lambda each: -len(each[1]))
    heights = [1 + 0.3 * len(models) for _, models in datasets[::3]]
    columns = min(len(datasets), 3)
    figure = Figure((2 + 3.4 * columns, 0.4 + sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), columns, height_ratios=[h - 0.8 for h in heights])
    for number, (dataset, models) in enumerate(datasets):
        axes = figure.add_subplot(grid[number])
        axes.set(title=dataset, ylim=(len(models) - 0.5, -0.5))
        axes.set_yticks(range(len(models)), models)
        axes.grid(axis="x", color="0.9")
        for place, pair in enumerate(models.values()):
            for name, record in pair.items():
                draw(axes, place + 0.36 * (FRAMEWORKS.index(name) - 0.5), record)
    finish(figure, path)


def _time_axis(axes: Any, title: str) -> None:
    axes.set(xscale="log", xlabel=title)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def _score_axis(record: Record) -> tuple[int, str]:
    """The factor for its scores, and their title."""
    factor, unit = (1, "") if record["metric"] == "rmse" else (100, ", %")
    return factor, f"test {METRIC_NAMES[record['metric']]}{unit}"


def _name_points(axes: Any, points: Mapping[str, tuple[float, float]]) -> None:
    """From the top down, each name slides below those in its way."""
    axes.autoscale_view()
    taken: list[np.ndarray] = []
    for name, point in sorted(points.items(), key=lambda each: -each[1][1]):
        place = (axes.transScale + axes.transLimits).transform(point) + np.array([0.025, 0])
        while any((abs(place - other) < (0.15, 0.04)).all() for other in taken):
            place[1] -= 0.01
        taken.append(place)
        line = {"arrowstyle": "-", "color": "0.7", "linewidth": 0.5, "relpos": (0, 0.5)}
        axes.annotate(name, point, place, "data", "axes fraction", line, fontsize=8, va="center")
