"""Writes a suite's CSV files, plots and Markdown report."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from harness import overwriting, storage
from harness.delimited import escape_formula, write_rows
from harness.report import accuracy, depth, graphs, sections, tables
from harness.report.tables import Table
from harness.storage import Record

REPORT = overwriting.REPORT
TITLE = overwriting.REPORT_TITLE
COMPARISON_TITLE = f"{TITLE}: a comparison"
_TRAINING_PLOTS = ("accuracy.png", "published.png", "speed.png", "time.png", "pooling.png")
_FILES_BY_KIND = {
    "train": ("summary.csv", "runs.csv", *_TRAINING_PLOTS),
    "agree": ("agreement.csv", "agreement.png"),
    "depth": ("depth.csv", "smoothing.csv"),
    "expressiveness": ("expressiveness.csv", "expressiveness.png"),
}
_NAMES = ("dataset", "model", "framework", "status")
STAMP = ("error", "device", "commit", "versions", "format_version")
_SPEED = ("step_ms", "inference_ms", "edges_per_s", "compile_s")
_TIMES = (*_SPEED, "train_s")  # they mean nothing where cells shared an accelerator
_SEED = ("seed", "split", "validation", "test", "epochs")
_DETAILS = ("micro_f1", "ap", *(f"hits@{k}" for k in (1, 3, 10, 50, 100)))
_GAPS = ("outputs", "gradients", "training", "initialisation")
CSV_COLUMNS = {
    "summary.csv": (
        *_NAMES,
        "metric",
        "seeds",
        "mean",
        "std",
        "published",
        *_SPEED,
        *STAMP,
        *_DETAILS,
        "train_s",
    ),
    "runs.csv": (*_NAMES, "metric", *_SEED, *STAMP, *_DETAILS),
    "agreement.csv": ("model", "status", *_GAPS, *STAMP),
    "depth.csv": (*depth.NAMES, "status", "metric", *_SEED, *STAMP),
    "smoothing.csv": (*depth.NAMES, "moment", "layer", *depth.MEASURES, "commit", "format_version"),
    "expressiveness.csv": (
        "model",
        "changes",
        "family",
        "pairs",
        "share",
        "wl",
        "commit",
        "format_version",
    ),
}


def check_writable(
    directory: Path,
    names: Iterable[str] | None = None,
    title: str | None = None,
    overwrite: bool | None = None,
) -> None:
    """Check that writing a report loses neither a user's file nor a report of another kind.

    Args:
        directory: The output directory.
        names: The files to be written. By default the report, and any CSV or PNG file.
        title: The first line of the new report. By default that of a stand-alone benchmark,
            which must not replace the report of a suite or of a comparison.
        overwrite: The value of `--overwrite`, or None if the command has no such option.
    """
    if names is None:
        names = [
            REPORT,
            *(path.name for glob in ("*.csv", "*.png") for path in directory.glob(glob)),
        ]
    overwriting.check_generated(directory, names, overwrite)
    previous_title = read_title(directory)
    is_other_kind = (
        previous_title != title if title else previous_title in (TITLE, COMPARISON_TITLE)
    )
    if previous_title and is_other_kind:
        overwriting.reject_conflict(directory / REPORT, "is another command's report", overwrite)


def read_title(directory: Path) -> str:
    """Read the first line of a report.

    Args:
        directory: The report's directory.

    Returns:
        The line, or an empty string if there is no report.
    """
    path = directory / REPORT
    return path.read_text("utf-8", "replace").partition("\n")[0] if path.is_file() else ""


def list_report_files(cells: Iterable[Record]) -> list[str]:
    """List the files that `write_report` may write.

    Args:
        cells: Finished cells, or the names of planned ones.

    Returns:
        File names, relative to the output directory.
    """
    names = [REPORT]
    for cell in cells:
        names += _FILES_BY_KIND.get(cell["kind"], ())
        if cell["kind"] == "depth":
            names += depth.get_plot_names(cell["dataset"])
    return list(dict.fromkeys(names))


def write_report(cells: Sequence[Record], out: Path) -> None:
    trained, agreed, deep = (tables.of_kind(cells, kind) for kind in ("train", "agree", "depth"))
    expressive = tables.of_kind(cells, "expressiveness")
    summary = [cell | dict.fromkeys(_TIMES) if cell.get("shared") else cell for cell in trained]
    rows = [summary, _by_seed(trained), agreed, _by_seed(deep), depth.layer_rows(deep)]
    rows.append(graphs.family_rows(expressive))
    for name, records in zip(CSV_COLUMNS, rows, strict=True):
        if records:
            write_csv(out / name, CSV_COLUMNS[name], records)
    parts = [
        TITLE,
        "Written by `zoo bench` or `zoo depth`. The CSV files beside it hold every figure.",
        *sections.failures(cells),
        *accuracy.sections(trained, out),
        *sections.throughput(trained, out),
        *sections.agreement(agreed, out),
        *(
            part
            for study in depth.by_dataset(deep).items()
            for part in sections.depths(*study, out)
        ),
        *sections.expressiveness(expressive, out),
        *sections.pooling(trained, out),
        "## Environment",
        environment_table(cells).markdown(),
    ]
    (out / REPORT).write_text("\n\n".join(filter(None, parts)) + "\n", "utf-8")


def write_csv(path: Path, columns: Sequence[str], rows: Sequence[Record]) -> None:
    lines: list[Sequence[Any]] = [columns]
    for row in rows:
        rounded = {key: f"{v:.6g}" for key, v in row.items() if isinstance(v, float)}
        escaped = {key: escape_formula(v) for key, v in row.items() if isinstance(v, str)}
        stamp = {"versions": _versions(row), "format_version": storage.FORMAT_VERSION}
        fields = row | row.get("details", {}) | rounded | escaped | stamp
        lines.append([fields.get(column) for column in columns])
    with storage.drafting(path) as temporary_path:
        write_rows(temporary_path, lines)


def environment_table(records: Sequence[Record]) -> Table:
    """Tabulate the distinct environments of some results.

    Args:
        records: Results with a `commit`, a `device` and `versions`. Those that trained have a
            `training_precision`, unless release 0.6.1 or an earlier one wrote them.

    Returns:
        A row per environment, with its training precisions if any record names one.
    """
    precisions: dict[tuple[str, ...], set[str]] = {}
    for record in records:
        environment = (record["commit"], record["device"], _versions(record))
        precisions.setdefault(environment, set()).add(record.get("training_precision") or "")
    columns = ["commit", "device", "versions"]
    if not any(map(any, precisions.values())):
        return Table(columns, sorted(precisions))
    rows = [(*key, ", ".join(sorted(names - {""}))) for key, names in precisions.items()]
    return Table([*columns, "training precision"], sorted(rows))


def _versions(record: Record) -> str:
    return ", ".join(f"{name} {version}" for name, version in record["versions"].items())


def _by_seed(cells: Sequence[Record]) -> list[Record]:
    return [cell | run for cell in cells for run in cell.get("runs", [{}])]
