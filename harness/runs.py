"""Training over seeds into a run folder."""

import contextlib
import shutil
from pathlib import Path
from typing import Any

from harness import environment, hosts, overwriting, run_files, speed, storage
from harness.class_balance import describe_positives
from harness.experiment import Experiment
from harness.recipes import Recipe
from harness.scores import mean_curve, summary
from harness.seeds import Trained, train_seeds
from harness.snapshots import Snapshots
from zoo.data.tabular.structure import without_structure
from zoo.errors import InputError

BASELINE = "mlp"
_TIMING_SECONDS = 0.1


def train(
    experiment: Experiment,
    seeds: int | None = None,
    root: Path | None = None,
    overwrite: bool = False,
    baseline: bool = True,
    save_every: float = storage.SAVE_EVERY,
    curve: bool = False,
) -> dict[str, Any]:
    """Write `root/dataset/model/framework`, with the checkpoint of the best seed on validation.

    By default there is one seed, or one per fold. Whole graphs also get an edge-blind `baseline`.
    A snapshot is saved every so many seconds, and the same call resumes from it.
    With `curve`, what is returned also holds the seeds' mean curve.
    """
    run, dataset, recipe = Path(*experiment.names.values()), experiment.dataset, experiment.recipe
    identity = identity_of(experiment, seeds := seeds or experiment.usual_seeds)
    more = experiment.particulars.items()
    stamp = storage.digest([str(run), recipe.changed_settings, identity["data"], seeds, *more])
    if len(set(hosts.together(lambda: stamp))) > 1:
        raise InputError("The processes were given different models, settings, seeds or data.")
    with contextlib.ExitStack() as held:

        def claim() -> str:
            folder = (root or storage.first_free_root(run, stamp)) / run
            held.enter_context(storage.exclusive(folder))
            check_replaceable(folder, recipe, identity, overwrite)
            return str(folder)

        folder = Path(hosts.by_lead(claim))
        unfinished, protocol = storage.unfinished(folder, stamp), recipe.training.protocol
        timings = speed.measure(experiment, _TIMING_SECONDS)
        trained = train_seeds(experiment, seeds, snapshots := Snapshots(unfinished, save_every))
        record = experiment.names | summary(experiment.task.metric, trained.runs) | timings
        record |= {"train_s": trained.seconds}
        record |= describe_positives(dataset, trained.best["split"])
        record |= {"published": recipe.published, "source": recipe.source, "protocol": protocol}
        if baseline and dataset.level == "graph" and recipe.model != BASELINE:
            task = (without_structure(dataset), experiment.framework, {"protocol": protocol})
            blind = Experiment(BASELINE, *task, split=experiment.split)
            runs = train_seeds(blind, seeds, snapshots).runs
            record["baseline"] = {"model": BASELINE} | summary(blind.task.metric, runs)
        record |= identity | environment.describe()
        hosts.by_lead(lambda: _write(experiment, trained, record, folder, unfinished))
    return record | {"out": str(folder)} | ({"curve": mean_curve(trained.curves)} if curve else {})


def identity_of(experiment: Experiment, seeds: int) -> dict[str, Any]:
    found = {"settings": experiment.recipe.settings, "data": experiment.dataset.digest}
    return found | {"seeds": seeds} | experiment.particulars


def _write(
    experiment: Experiment, trained: Trained, record: dict[str, Any], folder: Path, unfinished: Path
) -> None:
    with storage.writing(folder), storage.replacing(folder) as draft:
        run_files.write_logs(experiment, trained, draft)
        if record["protocol"] == "fair":  # otherwise no weights were chosen without the test data
            run_files.write_best(experiment, trained, draft, record["data"])
        storage.write_record(draft / storage.RUN_FILE, record)
    shutil.rmtree(unfinished, ignore_errors=True)


def check_replaceable(
    folder: Path, recipe: Recipe, identity: dict[str, Any], overwrite: bool
) -> None:
    """A run may replace the same run. Anything else would lose work."""
    if not folder.exists():
        return
    overwriting.check_run_contents(folder, run_files.NAMES)
    names = [path.name for path in folder.iterdir()]
    if not names or overwrite:
        return
    old = storage.read_record(folder / storage.RUN_FILE) if storage.RUN_FILE in names else {}
    if recipe.matches(old.get("settings", {})):
        old["settings"] = identity["settings"]
    if changed := [key for key in (*identity, "init") if old.get(key) != identity.get(key)]:
        problem = f"holds a run with other {' and '.join(dict.fromkeys(changed))}"
        overwriting.reject_conflict(folder, problem, overwrite)
