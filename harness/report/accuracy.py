"""The report's sections on test scores: by dataset, beside published figures, and when tuned."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from harness.recipes.tuned import SHIPPED
from harness.report import plots, tables
from harness.report.tables import METRIC_NAMES, Pair, Table, as_text, score, twin_mean
from harness.storage import Record
from zoo.configs import FRAMEWORKS
from zoo.data.catalogue import SOURCES

_POINT = 0.01
_UNITS = {"node": "Nodes", "graph": "Graphs", "edge": "Edges", "link": "Pairs", "triple": "Triples"}
_COLOURS = {"met": "#0072b2", "missed": "#d55e00"}


class Comparison(NamedTuple):
    """The mean of a model's twins beside a published figure."""

    cell: Record  # that holds the figure
    ours: float

    @property
    def difference(self) -> float:
        return self.ours - self.cell["published"]

    @property
    def is_met(self) -> bool:
        shortfall = self.difference if self.cell["metric"] == "rmse" else -self.difference
        return round(shortfall, 6) <= max(self.cell.get("published_std") or 0, _POINT)

    @property
    def shown(self) -> str:
        return score(self.ours, self.cell["metric"])

    @property
    def texts(self) -> list[str]:
        """The published figure, and the difference."""
        figures = (self.cell["published"], self.cell.get("published_std"))
        published = " ± ".join(score(x, self.cell["metric"]) for x in figures if x is not None)
        is_error = self.cell["metric"] == "rmse"
        difference = f"{self.difference:+z.2f}" if is_error else f"{100 * self.difference:+z.1f}"
        return [published, difference]


def sections(cells: Sequence[Record], out: Path) -> list[str]:
    if not cells:
        return []
    done = [cell for cell in cells if cell["status"] == "ok"]
    if done:
        plots.plot_accuracy(done, out / "accuracy.png")
    details = tables.details_table(cells)
    return [
        *_beside_published(done, out),
        *_tuned(done),
        "## Accuracy",
        "Test scores, in % or as an RMSE in the target's units: the mean ± the standard deviation "
        "over seeds or folds, each at the epoch chosen on validation data. Seed *s* takes split "
        "*s*, if there are several. The twins start from different random weights; a dash marks "
        "one that was not run. `mlp` is the baseline that ignores the edges.",
        *(part for each in tables.by_dataset(cells).items() for part in _dataset(*each)),
        "![Test scores by model](accuracy.png)" if done else "",
        *(("### Further metrics", details.markdown()) if details.rows else ()),
    ]


def _compared(pair: Pair) -> Comparison | None:
    done = {name: cell for name, cell in pair.items() if cell.get("published") is not None}
    return Comparison(next(iter(done.values())), twin_mean(done, "mean")) if done else None


def _beside_published(cells: Sequence[Record], out: Path) -> list[str]:
    # A search may end at the usual recipe, whose figure would then count twice.
    usual = [cell for cell in cells if not cell["model"].endswith(f"-{SHIPPED}")]
    if not (found := list(filter(None, map(_compared, tables.twin_pairs(usual).values())))):
        return []
    _plot(found, out / "published.png")
    missed = [each for each in found if not each.is_met]
    header = ["dataset", "model", "the zoo", "published", "difference", "recipe and source"]
    rows = [
        [x.cell["dataset"], x.cell["model"], x.shown, *x.texts, x.cell["source"]] for x in missed
    ]
    return [
        "## Beside the published figures",
        f"Of the {len(found)} rows with a published figure, {len(found) - len(missed)} meet it: "
        "the mean of the twins is better, or within one point, or within the published deviation "
        "where that is larger." + " These fall short:" * bool(missed),
        Table(header, rows).markdown() if missed else "",
        "![Test scores beside the published ones](published.png)",
    ]


def _tuned(cells: Sequence[Record]) -> list[str]:
    rows, pairs = [], tables.twin_pairs(cells)
    for (dataset, label), pair in pairs.items():
        usual = pairs.get((dataset, model := label.removesuffix(f"-{SHIPPED}")))
        if label != model and usual and (before := _compared(usual)):
            after = before._replace(ours=twin_mean(pair, "mean"))
            rows.append([dataset, model, before.shown, after.shown, *after.texts])
    header = ["dataset", "model", "usual recipe", "tuned", "published", "tuned − published"]
    text = (
        "`--recipe tuned`: the settings that `zoo tune` chose on the first split's validation "
        "data. Tuned rows are tested on that split alone. Scores are the means of both twins."
    )
    return ["## Beyond the papers", text, Table(header, rows).markdown()] if rows else []


def _dataset(name: str, models: dict[str, Pair]) -> list[str]:
    rows, cells = [], [cell for pair in models.values() for cell in pair.values()]
    for model, pair in models.items():
        done = next((cell for cell in pair.values() if "mean" in cell), {})
        scores, compared = tables.per_twin(pair, tables.mean_score), _compared(pair)
        published = compared.texts if compared else ["–", "–"]
        source = done.get("source", "–")
        rows.append([model, str(done.get("seeds", "–")), *scores, *published, source])
    header = ["model", "seeds", *FRAMEWORKS, "published", "difference", "recipe and source"]
    table = Table(header, rows).on(cells)
    return [f"### {as_text(name)}", as_text(_protocol(name, cells)), table.markdown()]


def _protocol(name: str, cells: Sequence[Record]) -> str:
    source = SOURCES.get(name.partition("-link")[0])
    sentences = [f"{source.description} ({source.credit})."] if source else []
    if cell := next((cell for cell in cells if "about" in cell), None):
        about = cell["about"]
        among = f", in the first of {about['splits']} {'folds' if about['folds'] else 'splits'}"
        sizes = tables.split_sizes(about["sizes"]) + among * (about["splits"] > 1)
        sentences += [f"{_UNITS[about['level']]}: {sizes}."]
    metrics = dict.fromkeys(METRIC_NAMES[cell["metric"]] for cell in cells if "metric" in cell)
    return " ".join([*sentences, *(f"Metric: {metric}." for metric in metrics)])


def _plot(found: Sequence[Comparison], path: Path) -> None:
    """A column per dataset. An RMSE has no points, so it is left out."""
    shown = [each for each in found if each.cell["metric"] != "rmse"]
    groups = [
        (name, list(own)) for name, own in itertools.groupby(shown, lambda x: x.cell["dataset"])
    ]
    figure = Figure((max(5, 1.5 + 0.48 * len(groups)), 4.2), layout="constrained")
    axes = figure.add_subplot()
    axes.axhspan(-1, 1, color="0.92", label="within one point")
    axes.axhline(0, color="0.5", linewidth=1)
    for place, (_, own) in enumerate(groups):
        for number, each in enumerate(own):
            point = place + 0.7 * ((number + 0.5) / len(own) - 0.5), 100 * each.difference
            near = "met" if each.difference >= -_POINT else "within the published deviation"
            label = near if each.is_met else "missed"
            axes.plot(*point, "o", color=_COLOURS.get(label, "0.55"), markersize=5, label=label)
            if not each.is_met:
                axes.text(*point, f"  {each.cell['model']}", fontsize=8, va="center")
    names = [name for name, _ in groups]
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")
    axes.set(title="Each model's test score, less its published figure", ylabel="points")
    plots.finish(figure, path)
