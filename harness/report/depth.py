"""The depth study as tables, plots and TensorBoard curves."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from harness import board, storage
from harness.report import plots
from harness.report.tables import METRIC_NAMES, Table, mean_score, score
from harness.storage import Record

MEASURES = {
    "spread": "feature spread",
    "energy": "Dirichlet energy",
    "normalised_energy": "normalised energy",
    "mad": "MAD",
    "effective_rank": "effective rank",
}
NAMES = ("dataset", "model", "changes", "framework", "depth")
MOMENTS = ("before", "after")  # training
_STYLES = {"before": ":", "after": "-"}
_LOGARITHMIC = ("spread", "energy", "normalised_energy", "mad")
_WIDEST_LINEAR = 100  # a ratio; over a smaller one, the labels of a logarithmic axis collide

Series = dict[str, list[Record]]  # by label, from shallow to deep


def by_dataset(records: Sequence[Record]) -> dict[str, Series]:
    """A label names the framework only where the study has both."""
    both, found = len({record["framework"] for record in records}) > 1, dict[str, Series]()
    for record in records:
        parts = (record["model"], record["changes"], f"({record['framework']})" * both)
        label = " ".join(filter(None, parts))
        found.setdefault(record["dataset"], {}).setdefault(label, []).append(record)
    return found


def score_table(series: Series) -> Table:
    depths, rows = sorted({r["depth"] for records in series.values() for r in records}), []
    for label, records in series.items():
        scores = {r["depth"]: _score(r) for r in records}
        rows.append([label, *(scores.get(depth, "–") for depth in depths)])
    return Table(["depth", *map(str, depths)], rows).on(itertools.chain(*series.values()))


def smoothing_table(series: Series) -> Table:
    rows = []
    for label, records in _finished(series).items():
        for record in records:
            before, after = (_last_hidden(record, moment) for moment in MOMENTS)
            changes = (f"{before[name]:.3g} → {after[name]:.3g}" for name in MEASURES)
            rows.append([label, str(record["depth"]), _score(record), *changes])
    return Table(["model", "depth", "test", *MEASURES.values()], rows).on(
        itertools.chain(*series.values())
    )


def findings(series: Series) -> str:
    """Of the models that depth helps most and least."""
    deep = {label: own for label, own in _finished(series).items() if len(own) > 1}
    order = sorted(deep, key=lambda label: deep[label][-1]["mean"] - deep[label][0]["mean"])
    sentences = []
    for label in dict.fromkeys(order[:1] + order[-1:]):
        first, last = ends = deep[label][0], deep[label][-1]
        scores = " to ".join(score(each["mean"], each["metric"]) for each in ends)
        ranks = " to ".join(f"{_last_hidden(each, 'after')['effective_rank']:.1f}" for each in ends)
        sentences.append(
            f"From depth {first['depth']} to {last['depth']}, {label} goes from {scores}, and the "
            f"effective rank of its last hidden layer from {ranks}."
        )
    return " ".join(sentences)


def layer_rows(records: Sequence[Record]) -> list[Record]:
    """A row for each layer of each cell, before training and after."""
    return [
        record | {"moment": moment, "layer": layer} | measures
        for record in records
        for moment, layers in record.get("smoothing", {}).items()
        for layer, measures in enumerate(layers, 1)
    ]


def get_plot_names(dataset: str) -> list[str]:
    """Name the plots of a depth study.

    Args:
        dataset: The dataset's name.

    Returns:
        The file names of the plots by depth and by layer.
    """
    return [f"{kind}-{storage.file_name(dataset)}.png" for kind in ("depth", "layers")]


def write_pictures(dataset: str, series: Series, out: Path) -> list[str]:
    """Plots and TensorBoard curves. Returns the names of the plots' files."""
    if not (series := _finished(series)):
        return []
    names = get_plot_names(dataset)
    _plot_depths(series, out / names[0])
    _plot_layers(series, out / names[1])
    for records in series.values():
        _write_curves(records, out)
    return names


def _plot_depths(series: Series, path: Path) -> None:
    figure = Figure((12, 6.8), layout="constrained")
    first, *others = panels = figure.subplots(2, 3).ravel()
    for colour, (label, records) in _coloured(series):
        depths = [record["depth"] for record in records]
        mean, std = ([100 * record[key] for record in records] for key in ("mean", "std"))
        first.errorbar(depths, mean, std, fmt="o-", markersize=4, color=colour, label=label)
        first.set_title(f"test {METRIC_NAMES[records[0]['metric']]}, %")
        for (axes, name), moment in itertools.product(zip(others, MEASURES, strict=True), MOMENTS):
            values = [_last_hidden(record, moment)[name] for record in records]
            axes.plot(depths, values, _STYLES[moment], marker=".", color=colour)
    for axes, name in zip(others, MEASURES, strict=True):
        _dress(axes, name, f"{MEASURES[name]}, last hidden layer")
    depths = sorted({record["depth"] for records in series.values() for record in records})
    for axes in panels:
        axes.set_xscale("log", base=2)
        axes.set_xticks(depths, map(str, depths))
        axes.set_xlabel("depth")
        axes.grid(color="0.9")
    _finish(figure, path)


def _plot_layers(series: Series, path: Path) -> None:
    """A row per model, with a curve per depth."""
    figure = Figure((13, 0.9 + 1.9 * len(series)), layout="constrained")
    rows = figure.subplots(len(series), len(MEASURES), squeeze=False)
    depths = sorted({record["depth"] for records in series.values() for record in records})
    shades = matplotlib.colormaps["viridis_r"].resampled(len(depths) + 1)
    for row, (label, records) in zip(rows, series.items(), strict=True):
        row[0].set_ylabel(label)
        for axes, name in zip(row, MEASURES, strict=True):
            for record, moment in itertools.product(records, MOMENTS):
                values = [layer[name] for layer in record["smoothing"][moment]]
                look = {"color": shades(depths.index(record["depth"]) + 1), "markersize": 4}
                look["markevery"] = [len(values) - 1]
                look["label"] = f"depth {record['depth']}" if moment == "after" else None
                axes.plot(range(1, len(values) + 1), values, "." + _STYLES[moment], **look)
            _dress(axes, name, MEASURES[name] if row[0] is rows[0, 0] else "")
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.grid(color="0.9")
    for axes in rows[-1]:
        axes.set_xlabel("layer")
    _finish(figure, path)


def _write_curves(records: Sequence[Record], out: Path) -> None:
    def tagged(prefix: str, moments: dict[str, dict[str, float]]) -> dict[str, float]:
        return {f"{prefix}_{m}/{name}": v for m in MOMENTS for name, v in moments[m].items()}

    names = (records[0][key] for key in ("dataset", "model", "changes", "framework"))
    folder = out.joinpath("depth-study", *(storage.file_name(name) for name in names if name))
    points = {}
    for record in records:
        last = {moment: _last_hidden(record, moment) for moment in MOMENTS}
        points[record["depth"]] = {"depth/test": record["mean"]} | tagged("depth", last)
        layers = zip(*(record["smoothing"][moment] for moment in MOMENTS), strict=True)
        each = (tagged("layer", dict(zip(MOMENTS, pair, strict=True))) for pair in layers)
        board.write_curves(folder / str(record["depth"]), dict(enumerate(each, 1)))
    board.write_curves(folder, points)


def _dress(axes: Any, name: str, title: str) -> None:
    axes.set_title(title)
    values = [y for line in axes.lines for y in line.get_ydata() if y > 0]
    if name in _LOGARITHMIC and values and max(values) > _WIDEST_LINEAR * min(values):
        axes.set_yscale("log", nonpositive="mask")


def _finish(figure: Figure, path: Path) -> None:
    for moment in MOMENTS:
        figure.axes[-1].plot([], [], _STYLES[moment], color="0.4", label=f"{moment} training")
    plots.finish(figure, path)


def _coloured(series: Series) -> Any:
    return zip(itertools.cycle(matplotlib.color_sequences["tab10"]), series.items())


def _finished(series: Series) -> Series:
    done = {label: [r for r in records if "error" not in r] for label, records in series.items()}
    return {label: records for label, records in done.items() if records}


def _last_hidden(record: Record, moment: str) -> dict[str, float]:
    return record["smoothing"][moment][record["last_hidden"] - 1]


def _score(record: Record) -> str:
    return "failed" if "error" in record else mean_score(record)
