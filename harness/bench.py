"""The cells of each suite: training, twin agreement, expressiveness, and depth."""

import dataclasses
import functools
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import zoo
from harness import overwriting, runs, storage
from harness.cells import Cell
from harness.experiment import Experiment, recipe_for, usual_task
from harness.recipes import Recipe, can_train, reads_types, tuned
from harness.storage import Record
from harness.studies import depth, expressiveness, pooling
from harness.studies.agreement import agree, every_variant, toy_for
from zoo.configs import CONFIGS, FRAMEWORKS
from zoo.data.dataset import Dataset
from zoo.data.loading import with_task
from zoo.errors import InputError, match_name

SUITES = tomllib.loads(Path(__file__).with_name("suites.toml").read_text("utf-8"))
_VARIATIONS = SUITES.pop("expressiveness")

Row = dict[str, Any]  # a model, and what the suite's tables say about it


def suite_cells(
    out: Path,
    suite: str,
    models: Sequence[str] = (),
    data: Sequence[str] = (),
    seeds: int | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Iterator[Cell]:
    """`models`, `data` and `seeds` replace the suite's own; `changes` go to each recipe."""
    listed, chosen = SUITES[match_name(suite, SUITES, "suite")], models
    models = models or list(CONFIGS)
    datasets = list(map(zoo.load_dataset, data or listed["datasets"]))
    if len(names := [dataset.name for dataset in datasets]) > len(set(names)):
        raise InputError(f"Two of the datasets have one name ({', '.join(names)}). Rename a file.")

    def plan(own: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        return seeds or own["seeds"], own.get("set", {}) | dict(changes or {})

    for dataset in datasets + _link_tasks(listed, datasets, chosen, bool(data)):
        usual = _usual_rows(listed, dataset, models, insist=bool(chosen and data))
        for own in (*usual, *_named_rows(listed, dataset, models)):
            count, overrides = plan(own)
            yield from training_cells(out, own | {"seeds": count, "set": overrides}, dataset)
    for model in models:
        own_variants = every_variant(model) if listed.get("variants", True) else [{}]
        depends_on = (own_variants, recipe_for(model, toy_for(model, {}), {}).settings)
        run = functools.partial(_agree, model, own_variants)
        yield Cell({"kind": "agree", "model": model}, depends_on, run)
    if not data:
        yield from expressiveness.cells(models, _VARIATIONS)
    study = listed["depth"]
    for dataset in (each for each in datasets if each.name == study["dataset"]):
        for model in filter(study["models"].__contains__, models):
            own = study | study["models"][model]
            yield from depth.cells(model, dataset, FRAMEWORKS[0], own["layers"], *plan(own))


def jobs_for(suite: str) -> int | None:
    """One cell at a time, which gives timings all the cores; or None for as many as fit."""
    return None if SUITES[match_name(suite, SUITES, "suite")].get("parallel") else 1


def _link_tasks(
    listed: dict[str, Any], datasets: Sequence[Dataset], chosen: Sequence[str], is_own_data: bool
) -> list[Dataset]:
    """The suite's; on other data, only if a model was chosen that does nothing else."""
    graphs = [dataset for dataset in datasets if dataset.level == "node"]
    if is_own_data:
        return [with_task(each, "link") for each in graphs if any(map(usual_task, chosen))]
    return [with_task(each, "link") for each in graphs if each.name in listed["links"]]


def _usual_rows(
    listed: dict[str, Any], dataset: Dataset, models: Sequence[str], insist: bool
) -> list[Row]:
    """The models to train on a dataset by their recipes. `insist` overrides the suite's choice."""
    able = [model for model in models if can_train(model, dataset.level)]
    on = listed.get("on", {}).get(dataset.name, {})
    is_plain = dataset.level == "node" and not dataset.types
    baseline = [runs.BASELINE] * (not is_plain and dataset.level != "triple")
    usual = [model for model in able if not (is_plain and reads_types(model))]
    wanted = {*baseline, *on.get("models", usual)} - set(on.get("without", ()))
    trained = [model for model in able if insist or model in wanted]
    tables = listed.get("models", {}) if is_plain else {}
    return [
        {"seeds": listed["seeds"], "model": model} | on | tables.get(model, {}) | on.get(model, {})
        for model in dict.fromkeys(baseline + trained if trained else ())
    ]


def _named_rows(listed: dict[str, Any], dataset: Dataset, models: Sequence[str]) -> Iterator[Row]:
    """Those that sample neighbours, and those with a tuned recipe."""
    for label, own in listed.get("sampled", {}).items():
        if own["model"] in models and dataset.name in own["datasets"]:
            yield {"seeds": listed["seeds"], "label": label} | own
    for (model, data), path in tuned.shipped().items():
        if model in models and data == dataset.name and data in listed.get("tuned", {}):
            recipe, label = tuned.read(path), f"{model}-{tuned.SHIPPED}"
            own = {"set": recipe.settings, "split": recipe.split_for(dataset)}
            own["source"] = f"Chosen by zoo tune on validation data: {path.name}"
            yield {"model": model, "label": label} | own | listed["tuned"][data]


def training_cells(out: Path, row: Row, dataset: Dataset) -> Iterator[Cell]:
    """One for each twin."""
    model = row["model"]
    recipe = recipe_for(model, dataset, row["set"])
    depends_on = (dataclasses.asdict(recipe), dataset.digest, row["seeds"])
    identity = {"settings": recipe.settings, "data": dataset.digest, "seeds": row["seeds"]}
    label = row.get("label") or model
    names = {"kind": "train", "dataset": dataset.name, "model": label}
    for framework in row.get("frameworks", FRAMEWORKS):
        run_directory = out / dataset.name / label / framework
        yield Cell(
            names | {"framework": framework},
            depends_on,
            functools.partial(_train, row, dataset, framework, out),
            data=dataset.digest,
            check_output=functools.partial(_check_run, run_directory, recipe, identity),
        )


def _check_run(
    run_directory: Path, recipe: Recipe, identity: Record, previous_cell: Record, overwrite: bool
) -> None:
    """A cell may replace the run that it wrote, but not a different one that `zoo train` wrote."""
    previous_run = overwriting.read_result(run_directory / storage.RUN_FILE, overwrite)
    if previous_run:
        is_cell_output = all(
            previous_run.get(key) == previous_cell.get(key) for key in (*identity, "init")
        )
        overwrite = overwrite or is_cell_output
    runs.check_replaceable(run_directory, recipe, identity, overwrite)


def _train(row: Row, dataset: Dataset, framework: str, out: Path) -> Record:
    label, split = row.get("label"), row.get("split")
    experiment = Experiment(row["model"], dataset, framework, row["set"], label=label, split=split)
    # The baseline has cells of its own, and `_check_run` has checked the run directory.
    record = runs.train(experiment, row["seeds"], out, overwrite=True, baseline=False, curve=True)
    folder = record.pop("out")
    if dataset.name == pooling.DATASET and framework == FRAMEWORKS[0]:
        record["pooled"] = pooling.pooled_molecule(folder, dataset)
    sizes = {"sizes": list(map(len, dataset.splits[0])), "splits": len(dataset.splits)}
    about = {"level": dataset.level, "folds": dataset.folds} | sizes
    record["source"] = row.get("source", record["source"])
    return record | {"published_std": experiment.recipe.published_std, "about": about}


def _agree(model: str, variants: Sequence[dict[str, Any]]) -> Record:
    record = agree(model, variants)
    return record if record["ok"] else record | {"error": f"The twins differ in {record['worst']}"}
