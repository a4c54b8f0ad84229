"""Several models, and one that ignores the edges, on the same splits."""

import csv
import functools
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness import intervals, overwriting, runs, storage
from harness.cells import Cell, bring_up_to_date
from harness.delimited import escape_formula
from harness.errors import RunFailed
from harness.experiment import Experiment
from harness.recipes import setting_names
from harness.recipes.tuned import Tuned, choose_split
from harness.report import comparison, files
from harness.report.outcomes import Outcome
from harness.storage import Record
from harness.tasks.metrics import direction
from zoo.data.dataset import Dataset
from zoo.data.tabular.structure import without_structure
from zoo.errors import InputError, match_name
from zoo.own import frameworks_of

_SEEDS, _RESAMPLES = 5, 400


def entrants(
    models: Sequence[str],
    dataset: Dataset,
    framework: str | None,
    settings: Mapping[str, Any],
    recipes: Mapping[str, Tuned],
) -> list[Experiment]:
    """Each takes the settings that it knows. Triples have no baseline: they are only edges."""
    models = list(dict.fromkeys([*models, *[runs.BASELINE] * (dataset.level != "triple")]))
    known = {model: setting_names(model, dataset.level) for model in models}
    every = dict.fromkeys(key for keys in known.values() for key in keys)
    settings = {match_name(key, every, "setting"): value for key, value in settings.items()}
    dataset, split = choose_split(recipes.values(), dataset)
    found = []
    for model in models:
        own = dict(recipes[model].settings) if model in recipes else {}
        own |= {key: value for key, value in settings.items() if key in known[model]}
        seen = without_structure(dataset) if model == runs.BASELINE else dataset
        written = framework if len(frameworks_of(model)) > 1 else None
        found.append(Experiment(model, seen, written, own, split=split, resamples=_RESAMPLES))
    if any(each.recipe.training.protocol != "fair" for each in found):
        raise InputError("protocol=gin chooses on the test data, so it cannot compare models.")
    if len({each.names["model"] for each in found}) < len(found):
        raise InputError("Two of the models have one name. Rename a file or a class.")
    return found


def compare(
    experiments: Sequence[Experiment], seeds: int | None, out: Path | None, overwrite: bool
) -> Outcome:
    """The same call resumes. Models are ranked by their validation scores."""
    seeds = seeds or max(experiments[0].usual_seeds, _SEEDS)
    identities = [runs.identity_of(each, seeds) for each in experiments]
    stamp = storage.digest([[each.names for each in experiments], identities])
    out, cells = out or storage.LOCAL / f"compare-{stamp[:6]}", []
    files.check_writable(out, comparison.FILES, files.COMPARISON_TITLE, overwrite)
    if not overwrite:
        _check_previous_comparison(out, experiments)
    for each, identity in zip(experiments, identities, strict=True):
        runs.check_replaceable(out / Path(*each.names.values()), each.recipe, identity, overwrite)
        run = functools.partial(_train, each, seeds, out, overwrite)
        cells.append(Cell({"kind": "train", **each.names}, identity, run, data=identity["data"]))
    with storage.exclusive(out / "cells"):
        records = bring_up_to_date(cells, out, overwrite=overwrite)
        if not (done := [record for record in records if "error" not in record]):
            raise RunFailed(f"No model could be trained. {records[0]['error']}")
        record = _ranked(done) | {"failed": [r for r in records if r not in done], "out": str(out)}
        with overwriting.record_generated(out, comparison.FILES, overwrite):
            return comparison.report(record, out)


def _check_previous_comparison(out: Path, experiments: Sequence[Experiment]) -> None:
    """Reject a stored comparison of other data, whose runs may be in other subdirectories."""
    path = out / comparison.CSV_FILE
    if not path.exists():
        return
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    name = experiments[0].dataset.name
    digests = {experiment.dataset.digest for experiment in experiments}
    for row in rows:
        run_path = out / name / row["model"] / row["framework"] / storage.RUN_FILE
        previous_run = overwriting.read_result(run_path, overwrite=False)
        is_other_digest = previous_run and previous_run["data"] not in digests
        if row["dataset"] != escape_formula(name) or is_other_digest:
            overwriting.reject_conflict(
                path, "contains a comparison of other data", overwrite=False
            )


def _train(experiment: Experiment, seeds: int, out: Path, overwrite: bool) -> Record:
    began = time.perf_counter()
    record = runs.train(experiment, seeds, out, overwrite, baseline=False)
    return record | {"seconds": time.perf_counter() - began}


def _ranked(records: list[Record]) -> Record:
    """Whether the graph helps is judged on the best of the others, so no test score chooses it."""
    sign, rows = direction(records[0]["metric"]), []
    blind = next((record for record in records if record["model"] == runs.BASELINE), None)
    for record in records:
        own = record["runs"]
        row = record | {"validation": sum(run["validation"] for run in own) / len(own)}
        row |= {"margin": intervals.margin(own), "gain": None, "gain_margin": None}
        if blind and record is not blind:
            row["gain"] = sign * (record["mean"] - blind["mean"])
            row["gain_margin"] = intervals.margin(intervals.differences(own, blind["runs"]))
        row["runs"] = [{key: run[key] for key in run if key != "resampled"} for run in own]
        rows.append(row)
    rows.sort(key=lambda row: -sign * row["validation"])
    best = next((row for row in rows if row["gain"] is not None), None)
    shared = {key: rows[0][key] for key in ("dataset", "metric", "seeds", "device")}
    return shared | {"graph_helps": best and best["gain"] > best["gain_margin"], "models": rows}
