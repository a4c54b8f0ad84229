"""A search for settings by Optuna, on validation data alone. Each finished trial is a file."""

import math
import statistics
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from harness import board, environment, overwriting, storage
from harness.errors import RunFailed
from harness.experiment import Experiment
from harness.recipes import setting_names, tuned
from harness.report.tables import score
from harness.storage import Record
from harness.tasks.metrics import direction
from zoo.data.dataset import Dataset
from zoo.data.row_history import record_history
from zoo.errors import InputError, match_name

_RECIPE, _STUDY = "recipe.toml", "study.json"
_LR_FACTOR = 10  # either way from the recipe's
_CHOICES: dict[str, list[Any]] = {
    "hidden": [16, 32, 64, 128, 256],
    "dropout": [0.0, 0.1, 0.2, 0.4, 0.6, 0.8],
    "weight_decay": [0.0, 1e-5, 1e-4, 5e-4, 1e-3, 5e-3],
    "norm": ["none", "layer", "batch"],
    "linear_skip": [False, True],
}
_CHOICES_FOR_TRIPLES: dict[str, list[Any]] = {
    "hidden": [64, 128, 256],
    "n3": [0.0, 1e-3, 1e-2, 0.1],
}


def optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise InputError('Tuning needs Optuna: pip install "gnn-zoo[tune]".') from None
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna


class Study:
    """Every trial trains `seeds` seeds on the first split. Trial 0 is the recipe, with `start`."""

    def __init__(
        self,
        model: str,
        dataset: Dataset,
        framework: str | None,
        fixed: Mapping[str, Any],
        seeds: int,
        start: Mapping[str, Any],
    ) -> None:
        self._usual = usual = Experiment(model, dataset, framework, {**start, **fixed})
        if usual.recipe.training.protocol != "fair":
            raise InputError("protocol=gin chooses on the test data, so it cannot tune.")
        known, settings = setting_names(model, dataset.level), usual.recipe.settings
        held, given = ([match_name(key, known, "setting") for key in x] for x in (fixed, start))
        free = [key for key in known if key not in held]
        self._space = {key: each for key, each in _space(usual).items() if key in free}
        self._fixed = {key: settings[key] for key in (*held, *given) if key not in self._space}
        self._seeds = seeds

    def run(self, count: int, out: Path | None, overwrite: bool = False) -> Record:
        """Up to so many trials in all. A stopped study goes on as if it had not stopped."""
        usual, trials = self._usual, list[Record]()
        names, sign = usual.names, direction(usual.task.metric)
        stamp = storage.digest(
            [names, usual.recipe.changed_settings, self._fixed, usual.dataset.digest, self._seeds]
        )
        out = out or storage.LOCAL / f"tune-{stamp[:6]}"
        with storage.exclusive(out / "trials"):
            _claim(out, stamp, overwrite)
            count = max(count, len(list(out.glob(f"trials/*/{storage.RUN_FILE}"))))
            for number in range(count):
                if not (path := out / "trials" / str(number) / storage.RUN_FILE).exists():
                    storage.write_record(path, self._trial(number, self._next(trials), path.parent))
                trials.append(trial := storage.read_record(path))
                outcome = trial.get("error") or score(trial["validation"], usual.task.metric)
                print(f"[{len(trials)}/{count}] trial {trial['trial']}: {outcome}", file=sys.stderr)
            trials.sort(key=lambda each: -sign * each.get("validation", -sign * math.inf))
            if "error" in trials[0]:
                raise RunFailed(f"Every trial failed. The first: {trials[0]['error']}")
            best = self._fixed | trials[0]["settings"]
            with (
                overwriting.record_generated(out, [_RECIPE], overwrite),
                storage.drafting(out / _RECIPE) as draft,
            ):
                rows = record_history(usual.dataset, 0, None)
                tuned.write(tuned.Tuned(names["model"], best, usual.dataset.digest, rows), draft)
        found = {
            "metric": usual.task.metric,
            "validation": trials[0]["validation"],
            "settings": best,
            "training_precision": usual.training_precision,
        }
        places = {"recipe": str(out / _RECIPE), "out": str(out)}
        return names | found | {"trials": trials} | places | environment.describe()

    def _next(self, trials: list[Record]) -> dict[str, Any]:
        if not trials:
            return {key: self._usual.recipe.settings[key] for key in self._space}
        library, sign = optuna(), direction(self._usual.task.metric)
        study = library.create_study(sampler=library.samplers.TPESampler(seed=len(trials)))
        losses = [-sign * each["validation"] if "validation" in each else None for each in trials]
        worst = max((loss for loss in losses if loss is not None), default=0)
        for each, loss in zip(trials, losses, strict=True):
            known = {"params": each["settings"], "distributions": self._space}
            study.add_trial(
                library.trial.create_trial(**known, value=worst if loss is None else loss)
            )
        return study.ask(self._space).params

    def _trial(self, number: int, settings: dict[str, Any], folder: Path) -> Record:
        usual, record = self._usual, {"trial": number, "settings": settings}
        try:
            overrides = self._fixed | settings
            experiment = Experiment(usual.recipe.model, usual.dataset, usual.framework, overrides)
            experiment.compile()
            fits = [experiment.trainer.fit(experiment.inputs[0], s) for s in range(self._seeds)]
        except (InputError, RunFailed) as error:
            if not number and isinstance(error, InputError):
                raise
            return record | {"error": str(error)}
        finally:
            jax.clear_caches()
        scores = [round(float(fit.curves[fit.best_epoch - 1, 2]), 6) for fit in fits]
        for seed, (fit, own) in enumerate(zip(fits, scores, strict=True)):
            board.write_run(folder / str(seed), fit.curves, {"validation": own}, settings)
        return record | {"validation": statistics.fmean(scores)}


def _space(usual: Experiment) -> dict[str, Any]:
    """Each setting's choices include the recipe's own."""
    kinds, settings = optuna().distributions, usual.recipe.settings
    choices = dict(_CHOICES_FOR_TRIPLES if usual.dataset.level == "triple" else _CHOICES)
    if depth := getattr(usual.recipe.config, "depth_setting", None):
        choices[depth] = [1, 2, 3, 4] if settings[depth] <= 4 else [4, 8, 16]
    lr = settings["lr"]
    space = (
        {"lr": kinds.FloatDistribution(lr / _LR_FACTOR, lr * _LR_FACTOR, log=True)} if lr else {}
    )
    for key in (key for key in choices if key in settings):
        space[key] = kinds.CategoricalDistribution(
            list(dict.fromkeys([*choices[key], settings[key]]))
        )
    return space


def _claim(out: Path, stamp: str, overwrite: bool) -> None:
    """Resume the study in `out` if it is this one; otherwise start this one there."""
    previous = overwriting.read_result(out / _STUDY, overwrite)
    overwriting.check_generated(out, [_RECIPE], overwrite)
    if previous.get("stamp") == stamp:
        return
    if previous:
        problem = "contains a study of another model, data or settings"
        overwriting.reject_conflict(out, problem, overwrite)
    overwriting.check_absent(out / "trials", overwrite)
    for pattern in (f"[0-9]*/{storage.RUN_FILE}", f"[0-9]*/*/{board.EVENT_FILES}"):
        for path in (out / "trials").glob(pattern):
            path.unlink()
    storage.write_record(out / _STUDY, {"stamp": stamp})
