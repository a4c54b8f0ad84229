"""The side-by-side timings as CSV, Markdown and a plot."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from harness.peers import floor, leads
from harness.peers.workloads import FANOUT, RANKED
from harness.report import files, plots
from harness.report.tables import Table
from harness.storage import Record

_FAMILIES = {
    "nodes": ("Training step", "speed.png"),
    "links": ("Training step on links", "links.png"),
    "batched": ("Epoch of batches, with shuffling", "epochs.png"),
    "sampling": (f"Sampler alone, an epoch with fanout {FANOUT[0]}, {FANOUT[1]}", "sampler.png"),
    "sampled": ("Epoch of sampled batches", "sampled.png"),
    "typed": ("Training step on a typed graph", "typed.png"),
    "triples": ("Training step on triples", "triples.png"),
    "ranking": (f"Filtered ranking of {RANKED} test triples, heads and tails", "ranking.png"),
}
_PANELS = {"step_ms": "", "inference_ms": "inference: "}
_MEMORY = {
    "cpu": {
        "peak_mb": "Peak memory of the process",
        "step_mb": "Memory that steps take beyond what the process holds at rest",
    },
    "gpu": {"peak_mb": "Peak memory of the arrays on the card"},
}
_COLUMNS = ("family", "model", "data", "hidden", "layers", "batch_size", "library", "style")
_FIGURES = ("step_ms", "inference_ms", "floor_ms", "peak_mb", "step_mb", "parameters")


def write_report(records: Sequence[Record], out: Path) -> list[Table]:
    """Returns the tables of the steps' times."""
    out.mkdir(parents=True, exist_ok=True)
    records, best = floor.with_floors(records)
    rates = best and f"{best.flops / 1e6:,.0f} GFLOP/s and {best.bytes / 1e6:,.0f} GB/s"
    times, sections = (
        [],
        [
            f"{files.TITLE}: the zoo beside its peers",
            "Written by `make peers`; `docs/speed.md` gives the method. A workload is a model, its "
            "data, and layers × width. The lead is the best peer's figure over the worse twin's.",
            f"Floors are at {rates}." if rates else "",
        ],
    )
    for family, (title, picture) in _FAMILIES.items():
        if races := leads.races_of([record for record in records if record["family"] == family]):
            times.append(leads.side_by_side(races, "step_ms"))
            _plot(races, out / picture)
            sections += [
                f"## {title}, ms",
                leads.verdict(races, "step_ms"),
                f"![Lead over the fastest peer]({picture})",
                times[-1].markdown(),
                *_further(races),
            ]
    sections += ["## Environment", files.environment_table(records).markdown()]
    (out / files.REPORT).write_text("\n\n".join(filter(None, sections)) + "\n", "utf-8")
    files.write_csv(out / "summary.csv", (*_COLUMNS, *_FIGURES, *files.STAMP), records)
    return times


def _further(races: leads.Races) -> Iterator[str]:
    if inferred := {name: race for name, race in races.items() if "inference_ms" in race[0]}:
        yield from ("### Inference, ms", leads.verdict(inferred, "inference_ms"))
        yield leads.side_by_side(inferred, "inference_ms").markdown()
    tables = {
        f"Steps that lead by less than {leads.AIM}×": leads.profiles(races),
        "A user's own loop, ms a step": leads.own_loops(races),
        "Growth with ten times the nodes and edges": leads.growth(races),
    }
    kind = next(iter(races.values()))[0]["device"].partition(":")[0]
    tables |= {
        f"{title}, MB": leads.side_by_side(races, key) for key, title in _MEMORY[kind].items()
    }
    for title, table in tables.items():
        if table.rows:
            yield from (f"### {title}", table.markdown())


def _plot(races: leads.Races, path: Path) -> None:
    keys = [key for key in _PANELS if any(key in race[0] for race in races.values())]
    picture = Figure((4 + 3 * len(keys), 1.5 + 0.22 * len(races)), layout="constrained")
    for key, axes in zip(
        keys, picture.subplots(1, len(keys), sharey=True, squeeze=False)[0], strict=True
    ):
        for place, race in enumerate(races.values()):
            for record, shift in zip(race, (-0.18, 0.18), strict=False):  # the twins come first
                if key in record and record["library"] == "ours":
                    lead, name = leads.best_peer(race, key) / record[key], record["style"]
                    axes.barh(
                        place + shift, lead - 1, 0.34, 1, color=plots.COLOURS[name], label=name
                    )
        axes.axvline(1, color="black", linewidth=1, label="fastest peer")
        axes.set(xscale="log", xlabel=f"{_PANELS[key]}lead", ylim=(len(races) - 0.5, -0.5))
        low, high = axes.get_xlim()
        ticks = [tick for tick in (0.25, 0.5, 1, 2, 3, 5, 10, 30, 100) if low <= tick <= high]
        axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
        axes.set_yticks(range(len(races)), list(races))
        axes.minorticks_off()
        axes.grid(axis="x", color="0.9")
    plots.finish(picture, path)
