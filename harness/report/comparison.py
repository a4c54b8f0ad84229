"""The table, verdict and plot of `zoo compare`."""

from pathlib import Path

from matplotlib.figure import Figure

from harness.report import files, outcomes, plots
from harness.report.outcomes import Outcome
from harness.report.tables import METRIC_NAMES, Table, figure, score
from harness.storage import Record

_PICTURE = "comparison.png"
CSV_FILE = "comparison.csv"
FILES = (files.REPORT, CSV_FILE, _PICTURE)
_FIGURES = ("validation", "mean", "margin", "gain", "gain_margin", "seconds", "step_ms")


def report(record: Record, out: Path) -> Outcome:
    rows, metric = record["models"], record["metric"]
    method = (
        f"{METRIC_NAMES[metric]} on {record['dataset']}, over {record['seeds']} seeds; best "
        "first on validation data. ± is a 95% interval, over both seeds and test rows."
    )
    failed = [f"{each['model']} failed: {each['error']}" for each in record["failed"]]
    display: list[str | Table] = [_table(rows, metric), method, *outcomes.one_split(rows[0])]
    display += [*failed, *_verdict(record)]
    _plot(rows, metric, out / _PICTURE)
    columns = ("dataset", "model", "framework", "metric", "seeds", *_FIGURES, *files.STAMP)
    files.write_csv(out / CSV_FILE, columns, rows)
    sections = [
        files.COMPARISON_TITLE,
        outcomes.as_markdown(display),
        f"![Scores]({_PICTURE})",
    ]
    (out / files.REPORT).write_text("\n\n".join(sections) + "\n", "utf-8")
    places = [f"Best checkpoint: {rows[0]['out']}", f"Plot, report and TensorBoard logs: {out}"]
    return Outcome(record, [*display, *places])


def _table(rows: list[Record], metric: str) -> Table:
    header = ["model", "validation", "test", "gain over mlp", "time, s", "step, ms"]
    lines = [
        [
            row["model"],
            score(row["validation"], metric),
            f"{score(row['mean'], metric)} ± {score(row['margin'], metric)}",
            _gain(row) if row["gain"] is not None else "–",
            *(figure(row[key]) for key in ("seconds", "step_ms")),
        ]
        for row in rows
    ]
    return Table(header, lines).on(rows)


def _gain(row: Record) -> str:
    gain, margin = (score(abs(row[key]), row["metric"]) for key in ("gain", "gain_margin"))
    return f"{'+' if row['gain'] >= 0 else '-'}{gain} ± {margin}"


def _verdict(record: Record) -> list[str]:
    if not (best := next((row for row in record["models"] if row["gain"] is not None), None)):
        return []
    against = f"mlp, which ignores the edges ({_gain(best)})"
    if record["graph_helps"]:
        return [f"The graph helps: {best['model']} beats {against}."]
    leader = f"the best GNN, {best['model']},"
    if best["gain"] < -best["gain_margin"]:
        return [f"The graph does not help: {leader} is worse than {against}."]
    return [f"The graph does not help measurably: {leader} cannot be told from {against}."]


def _plot(rows: list[Record], metric: str, path: Path) -> None:
    picture = Figure((6, 1.3 + 0.4 * len(rows)), layout="constrained")
    factor, unit = (1, "") if metric == "rmse" else (100, ", %")
    axes = picture.add_subplot(ylim=(len(rows) - 0.5, -0.5), title=rows[0]["dataset"])
    for place, row in enumerate(rows):
        mean, margin, colour = factor * row["mean"], factor * row["margin"], plots.COLOURS["linen"]
        axes.errorbar(mean, place, xerr=margin, fmt="o", color=colour, label="mean, 95% interval")
        if row["model"] == "mlp":
            axes.axvline(mean, color="black", linewidth=1, label="without the edges")
    axes.set_yticks(range(len(rows)), [row["model"] for row in rows])
    axes.set_xlabel(f"test {METRIC_NAMES[metric]}{unit}")
    axes.grid(axis="x", color="0.9")
    plots.finish(picture, path)
