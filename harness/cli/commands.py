"""What each command does. JAX is imported only by those that need it."""

import functools
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tqdm import tqdm

import harness
import zoo
from harness.cli.arguments import COLUMN_OPTIONS
from harness.recipes import parse_overrides
from harness.report import outcomes, tables
from harness.report.tables import Table
from harness.storage import Record
from zoo import shipped
from zoo.configs import CONFIGS
from zoo.data.catalogue import SOURCES
from zoo.errors import match_name
from zoo.own import frameworks_of, model_name

if TYPE_CHECKING:
    from harness.cells import Cell

_SPEED_SECONDS = 2.0
_MOST_SHOWN, _MOST_COLUMNS = 100, 9  # of predictions
_OF_RUNS = ("framework", "seeds", "task", "relation", "out")


class Result(NamedTuple):
    value: Any  # for --json
    display: Sequence[str | Table]
    ok: bool = True


def list_(arguments: Namespace) -> Result:
    rows: list[Record]
    if arguments.what == "models":
        rows = [{"name": name, "description": config.__doc__} for name, config in CONFIGS.items()]
    elif arguments.what == "datasets":
        keys = ("name", "description", "embedded", "credit")
        rows = [{key: getattr(source, key) for key in keys} for source in SOURCES.values()]
    else:
        rows = list(map(shipped.card, shipped.names()))
    known = {row["name"]: row for row in rows}
    rows = [known[match_name(name, known, "name")] for name in arguments.names or known]
    if arguments.what == "pretrained":
        return Result(rows, list(map(outcomes.of_card, rows)))
    words: dict[Any, str] = {True: "yes", False: "no"}
    text = [[words.get(value, str(value)) for value in row.values()] for row in rows]
    return Result(rows, [Table(list(rows[0]), text)])


def train(arguments: Namespace) -> Result:
    from harness import hosts

    hosts.join(arguments.coordinator, arguments.processes, arguments.process_id)
    given = _given(arguments, "recipe", "init", "overwrite", "save_every", *_OF_RUNS)
    outcome = harness.train(
        arguments.model, arguments.data, settings=_overrides(arguments), **given
    )
    return Result(outcome, outcome.display if hosts.is_lead() else [])


def compare(arguments: Namespace) -> Result:
    given = _given(arguments, "recipes", "overwrite", *_OF_RUNS)
    outcome = harness.compare(
        arguments.models, arguments.data, settings=_overrides(arguments), **given
    )
    return Result(outcome, outcome.display, ok=not outcome["failed"])


def tune(arguments: Namespace) -> Result:
    options = _given(arguments, "trials", "recipe", "overwrite", *_OF_RUNS)
    outcome = harness.tune(
        arguments.model, arguments.data, settings=_overrides(arguments), **options
    )
    return Result(outcome, outcome.display)


def eval_(arguments: Namespace) -> Result:
    _start_jax()
    from harness.evaluation import evaluate
    from zoo.data.tabular.roles import roles_of

    model = zoo.load_pretrained(arguments.checkpoint, arguments.framework, arguments.model)
    record = evaluate(model, arguments.data, roles_of(_given(arguments)))
    return Result(record, outcomes.of_scores(record))


def predict(arguments: Namespace) -> Result:
    from harness.predictions import as_rows

    asked = ("embeddings", "head", "relation", "tail", "top", "new")
    given = _given(arguments, "framework", "model", "out", "overwrite", *asked)
    columns = harness.predict(arguments.checkpoint, arguments.data, **given)
    count, value = len(next(iter(columns.values()))), arguments.json and as_rows(columns)
    if arguments.out:
        return Result(value, [f"Wrote {count:,} rows to {arguments.out}"])
    most = max(arguments.top, _MOST_SHOWN)
    first = {name: columns[name][:most] for name in list(columns)[:_MOST_COLUMNS]}
    text = [
        [f"{x:.3f}" if isinstance(x, float) else str(x) for x in r.values()] for r in as_rows(first)
    ]
    closing = f"Of {count:,} rows and {len(columns)} columns; --out or --json gives them all."
    shown = Table(list(first), text) if text else "Nothing is left to rank."
    return Result(value, [shown, *[closing] * (len(text) < count or len(first) < len(columns))])


def export(arguments: Namespace) -> Result:
    given = _given(arguments, "framework", "model", "overwrite")
    found = harness.export(arguments.checkpoint, arguments.out, **given)
    table = Table(["input", "type", "shape"], [list(each.values()) for each in found["inputs"]])
    return Result(
        found, [table, f"Wrote {arguments.out}, and its description in {arguments.out}.json"]
    )


def agree(arguments: Namespace) -> Result:
    _start_jax()
    from harness import environment
    from harness.studies import agreement

    environment.compile_hastily()
    models, where = arguments.models or list(CONFIGS), {"device": environment.device()}
    models = list(map(model_name, models))
    if len(single := [model for model in models if len(frameworks_of(model)) == 1]) == 2:
        models = [*(model for model in models if model not in single), model_name("+".join(single))]
    records = [agreement.agree(model) | where for model in _progress(models)]
    limits = ", ".join(f"{kind} {limit:g}" for kind, limit in agreement.LIMITS.items())
    faults = [
        f"{record['model']} differs in {record['worst']}" for record in records if not record["ok"]
    ]
    display: list[str | Table] = [tables.agreement_table(records), f"Limits: {limits}", *faults]
    return Result(records, display, ok=not faults)


def speed(arguments: Namespace) -> Result:
    _start_jax()
    from harness import api, environment
    from harness.experiment import Experiment, usual_task
    from harness.speed import measure

    overrides, where = _overrides(arguments), environment.describe()
    models, given = list(map(model_name, arguments.models)), _given(arguments, "relation")
    load = functools.cache(lambda data, task: api.load([], data, arguments.task or task, **given))
    experiments = [
        Experiment(model, load(data, usual_task(model)), framework, overrides)
        for data in arguments.data
        for model in models
        for framework in frameworks_of(model)
    ]
    records = [
        each.names | measure(each, _SPEED_SECONDS) | where for each in _progress(experiments)
    ]
    return Result(records, [tables.speed_table(records), "Each entry is linen / equinox"])


def bench(arguments: Namespace) -> Result:
    _start_jax()
    from harness import bench, shards, storage

    ending = "-{}-of-{}".format(*arguments.shard) if arguments.shard else ""
    out = arguments.out or storage.LOCAL / f"{arguments.suite}{ending}"
    chosen = (arguments.suite, arguments.models, arguments.data, arguments.seeds)
    cells = bench.suite_cells(out, *chosen, _overrides(arguments))
    own = shards.share(cells, *arguments.shard) if arguments.shard else cells
    return _run_cells(own, out, arguments, arguments.jobs or bench.jobs_for(arguments.suite))


def merge(arguments: Namespace) -> Result:
    from harness import shards, storage

    out = arguments.out
    with storage.exclusive(out / "cells"):
        cells = shards.merge(arguments.runs, out, arguments.overwrite)
        result = _report(cells, out, arguments.overwrite)
    missing = [f"Shard {shard} is missing." for shard in shards.missing(cells)]
    return Result(cells, [*result.display, *missing], result.ok and not missing)


def depth(arguments: Namespace) -> Result:
    _start_jax()
    from harness import api, storage
    from harness.studies import depth

    models, overrides = list(map(model_name, arguments.models)), _overrides(arguments)
    dataset = api.load([], arguments.data, **_given(arguments))
    study = (dataset, arguments.framework, arguments.layers, arguments.seeds, overrides)
    cells = (cell for model in models for cell in depth.cells(model, *study))
    return _run_cells(cells, arguments.out or storage.LOCAL / "depth", arguments)


def publish(arguments: Namespace) -> Result:
    from harness import publishing

    target = arguments.out or Path("results") / arguments.run.resolve().name
    written = list(map(str, publishing.publish(arguments.run, target, arguments.overwrite)))
    return Result(written, written)


def restore(arguments: Namespace) -> Result:
    _start_jax()
    from harness import publishing

    count, out = publishing.restore(arguments.results, arguments.out), str(arguments.out)
    return Result({"cells": count, "out": out}, [f"Restored {count} cells to {out}"])


COMMANDS: dict[str, Callable[[Namespace], Result]] = {
    "list": list_,
    "train": train,
    "compare": compare,
    "tune": tune,
    "eval": eval_,
    "predict": predict,
    "export": export,
    "agree": agree,
    "speed": speed,
    "depth": depth,
    "bench": bench,
    "merge": merge,
    "publish": publish,
    "restore": restore,
}


def _run_cells(
    planned: Iterable["Cell"], out: Path, arguments: Namespace, jobs: int | None = 1
) -> Result:
    from harness import storage
    from harness.cells import bring_up_to_date, cell_files
    from harness.report import files

    cells = list(planned)
    overwrite = arguments.overwrite
    planned_paths = {cell.file_in(out) for cell in cells}
    other_cells = [
        storage.read_record(path) for path in cell_files(out) if path not in planned_paths
    ]
    names = files.list_report_files([*(cell.names for cell in cells), *other_cells])
    files.check_writable(out, names, files.TITLE, overwrite)
    with storage.exclusive(out / "cells"):
        return _report(
            bring_up_to_date(cells, out, arguments.keep, jobs, overwrite), out, overwrite
        )


def _report(cells: list[Record], out: Path, overwrite: bool) -> Result:
    """The files cover every cell in the folder, and the tables only these."""
    from harness import overwriting
    from harness.cells import finished_cells
    from harness.report import depth, files, graphs

    all_cells = finished_cells(out)
    with overwriting.record_generated(out, files.list_report_files(all_cells), overwrite):
        files.write_report(all_cells, out)
    trained, agreed, deep = (tables.of_kind(cells, kind) for kind in ("train", "agree", "depth"))
    shown = [
        tables.accuracy_table(trained),
        tables.details_table(trained),
        tables.speed_table(trained),
    ]
    shown.append(tables.agreement_table(agreed))
    shown.append(graphs.expressiveness_table(tables.of_kind(cells, "expressiveness")))
    for series in depth.by_dataset(deep).values():
        shown += [depth.smoothing_table(series), depth.score_table(series)]
    failed = sum(cell["status"] == "failed" for cell in cells)
    closing = f"{len(cells) - failed} of {len(cells)} cells passed. Report: {out / files.REPORT}"
    return Result(cells, [*(table for table in shown if table.rows), closing], ok=not failed)


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """These options, and those about columns, as the keywords of a function."""
    return {
        name: value for name, value in vars(arguments).items() if name in (*names, *COLUMN_OPTIONS)
    }


def _overrides(arguments: Namespace) -> dict[str, str]:
    precision = {"precision": arguments.precision} if arguments.precision else {}
    return parse_overrides(getattr(arguments, "set", [])) | precision


def _start_jax() -> None:
    from harness import environment

    environment.keep_compiled_programs()


def _progress(items: Sequence[Any]) -> Any:
    return tqdm(items, leave=False, disable=None)
