"""What the commands do, as functions. `columns` are those of `zoo.load_dataset`."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import zoo
from harness import environment, hosts, overwriting, predictions, runs, storage
from harness.experiment import Experiment, usual_task
from harness.recipes import tuned
from harness.report import outcomes
from harness.report.outcomes import Outcome
from zoo import checkpoint
from zoo.data.dataset import Dataset
from zoo.data.loading import load_labelled
from zoo.data.tabular.roles import roles_of
from zoo.errors import InputError
from zoo.own import model_name

Place = str | os.PathLike[str]
Settings = Mapping[str, Any] | None


def train(
    model: Any,
    data: Any,
    *,
    framework: str | None = None,
    seeds: int | None = None,
    settings: Settings = None,
    recipe: Place | None = None,
    init: Place | None = None,
    out: Place | None = None,
    overwrite: bool = False,
    save_every: float = storage.SAVE_EVERY,
    **columns: Any,
) -> Outcome:
    """`zoo train`. The `model` is a name, `"FILE.py:CLASS"` or a class; `settings` are `--set`."""
    environment.keep_compiled_programs()
    model, start = model_name(model), checkpoint.load(init, model) if init else None
    dataset = load([model], data, encoding=start and start.encoding, **columns)
    chosen = _recipe(recipe, model, dataset)
    overrides = {**chosen.settings, **(settings or {})}
    dataset, split = tuned.choose_split([chosen], dataset)
    experiment = Experiment(model, dataset, framework, overrides, init=start, split=split)
    where = (_path(out) if out else None, overwrite)
    return outcomes.of_training(
        runs.train(experiment, _seeds(seeds), *where, save_every=save_every)
    )


def compare(
    models: Any,
    data: Any,
    *,
    framework: str | None = None,
    seeds: int | None = None,
    settings: Settings = None,
    recipes: Sequence[Place] = (),
    out: Place | None = None,
    overwrite: bool = False,
    **columns: Any,
) -> Outcome:
    """`zoo compare`. The `models` are a list, or comma-separated."""
    from harness.studies import comparison  # here, since Matplotlib is slow to import

    environment.keep_compiled_programs()
    listed = filter(None, map(str.strip, models.split(","))) if isinstance(models, str) else models
    if not (models := list(dict.fromkeys(map(model_name, listed)))):
        raise InputError("Give at least one model to compare.")
    dataset = load(models, data, **columns)
    chosen = tuned.for_models(recipes, [*models, runs.BASELINE], dataset)
    entrants = comparison.entrants(models, dataset, framework, settings or {}, chosen)
    return comparison.compare(entrants, _seeds(seeds), _path(out) if out else None, overwrite)


def tune(
    model: Any,
    data: Any,
    *,
    trials: int = 30,
    framework: str | None = None,
    seeds: int | None = None,
    settings: Settings = None,
    recipe: Place | None = None,
    out: Place | None = None,
    overwrite: bool = False,
    **columns: Any,
) -> Outcome:
    """`zoo tune`. The `settings` stay fixed; those of a `recipe` are where the search starts."""
    from harness.studies import tuning

    tuning.optuna()
    environment.keep_compiled_programs()
    dataset = load([model := model_name(model)], data, **columns)
    start = _recipe(recipe, model, dataset).settings
    study = tuning.Study(model, dataset, framework, settings or {}, _seeds(seeds) or 1, start)
    trial_count = _seeds(trials, "trials") or 1
    return outcomes.of_tuning(study.run(trial_count, _path(out) if out else None, overwrite))


def predict(
    checkpoint: Place,
    data: Any = None,
    *,
    framework: str | None = None,
    model: Any = None,
    embeddings: bool = False,
    head: Any = None,
    relation: str | None = None,
    tail: str | None = None,
    top: int = 10,
    new: bool = False,
    out: Place | None = None,
    overwrite: bool = False,
    **columns: Any,
) -> predictions.Columns:
    """`zoo predict`: an array for each column, as `pandas.DataFrame` takes them."""
    environment.keep_compiled_programs()
    path = _path(out) if out else None
    if path:
        overwriting.check_absent(path, overwrite)
    trained = zoo.load_pretrained(checkpoint, framework, model)
    given = {"head": head, "relation": relation, "tail": tail}
    asked = {key: str(value) for key, value in given.items() if value is not None}

    def read() -> Dataset:
        return _announced(trained.read(data, **columns))

    if embeddings:
        found = predictions.embeddings(trained, read)
    elif trained.checkpoint.config.predicts == "triple":
        found = predictions.answers(trained, read, asked, top, new, data is not None)
    elif trained.checkpoint.origin.get("task") == "link":
        found = predictions.recommendations(trained, read(), asked, top)
    elif asked:
        raise InputError(f"--{min(asked)} is for links and knowledge graphs.")
    else:
        found = predictions.labels(trained, read())
    if path:
        predictions.write(found, path)
    return found


def export(
    checkpoint: Place,
    out: Place,
    *,
    framework: str | None = None,
    model: Any = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """`zoo export`. It returns the description that it writes beside the file, as `OUT.json`."""
    from zoo.exporting import exported

    paths = [Path(f"{_path(out)}{ending}") for ending in ("", ".json")]
    for path in paths:
        overwriting.check_absent(path, overwrite)
    program, description = exported(zoo.load_pretrained(checkpoint, framework, model))
    with storage.drafting(paths[0]) as first, storage.drafting(paths[1]) as second:
        first.write_bytes(program)
        second.write_text(json.dumps(description, indent=1) + "\n", "utf-8")
    return description


def load(
    models: Sequence[str],
    data: Any,
    task: str | None = None,
    relation: str | None = None,
    encoding: Any = None,
    **columns: Any,
) -> Dataset:
    """The data for these models. What was understood of tables goes to standard error."""
    roles = roles_of(columns)
    usual = None if roles.target else next(filter(None, map(usual_task, models)), None)
    return _announced(load_labelled(data, task or usual, relation, roles, encoding))


def _announced(dataset: Dataset) -> Dataset:
    if dataset.tabular and hosts.is_lead():
        print(*dataset.tabular.summary, sep="\n", end="\n\n", file=sys.stderr)
    return dataset


def _recipe(place: Place | None, model: str, dataset: Dataset) -> tuned.Tuned:
    return tuned.for_models([place], [model], dataset)[model] if place else tuned.Tuned(model, {})


def _seeds(count: int | None, name: str = "seeds") -> int | None:
    if count is not None and (not isinstance(count, int) or count < 1):
        raise InputError(f"{name} must be a whole number, 1 or more, not {count!r}.")
    return count


def _path(place: Any) -> Path:
    return Path(place).expanduser()
