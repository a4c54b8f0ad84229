"""The rule for every command that writes.

Without `overwrite`, a command replaces a file only if the zoo generated it, it has not been edited
since, and it is a result of the same data. Commands check this before they start any work.
"""

import contextlib
import hashlib
import json
import re
import urllib.parse
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from harness import storage
from zoo.errors import InputError

MANIFEST = ".zoo-checksums.json"  # the SHA-256 of each generated file in its directory
REPORT = "README.md"
REPORT_TITLE = "# Benchmark report"
PLOT_SOFTWARE = "gnn-zoo"  # the PNG metadata of every plot

_SYSTEM_FILE = re.compile(r"\.DS_Store|\._.*|\.nfs.*|Thumbs\.db|desktop\.ini")
_SEED_FILE = re.compile(
    r"events\.out\.tfevents\..*|projector_config\.pbtxt|(node|graph)s\.(bytes|tsv)"
)


def reject_conflict(path: Path, problem: str, overwrite: bool | None) -> None:
    """Report that writing would lose the contents of `path`, unless the user has allowed it.

    Args:
        path: The existing file or directory.
        problem: The rest of a sentence whose subject is `path`.
        overwrite: The value of `--overwrite`, or None where that option does not apply.

    Raises:
        InputError: Unless `overwrite` is true.
    """
    if not overwrite:
        hint = "" if overwrite is None else ", or --overwrite to replace it"
        raise InputError(f"{path} {problem}. Pass a different --out{hint}.")


def check_absent(path: Path, overwrite: bool | None) -> None:
    """Check an output whose contents do not record what they were computed from.

    Args:
        path: The file or directory to create.
        overwrite: As for `reject_conflict`.
    """
    if path.exists() or path.is_symlink():
        reject_conflict(path, "exists", overwrite)


def check_generated(directory: Path, names: Iterable[str], overwrite: bool | None) -> None:
    """Check that each of these files is absent, or is generated and unedited.

    Args:
        directory: The output directory.
        names: The files that the command may write in it.
        overwrite: As for `reject_conflict`.
    """
    checksums = _read_manifest(directory)
    for name in names:
        path = directory / name
        if path.is_dir():
            reject_conflict(path, "is a directory", None)
        if not path.exists():
            continue
        if name not in checksums:
            if not _has_generated_format(path):
                reject_conflict(path, "was not written by zoo", overwrite)
        elif checksums[name] != _hash_file(path):
            reject_conflict(path, "was edited after zoo wrote it", overwrite)


@contextlib.contextmanager
def record_generated(directory: Path, names: Collection[str], overwrite: bool) -> Iterator[None]:
    """Apply `check_generated`, then record the checksums of the files that the block writes.

    Args:
        directory: The output directory, which is created if necessary.
        names: The files that the block may write in it.
        overwrite: As for `reject_conflict`.
    """
    check_generated(directory, names, overwrite)
    checksums = _read_manifest(directory)
    modification_times = {name: _get_modification_time(directory / name) for name in names}
    # After a kill inside the block, stale checksums would make its output look edited.
    unaffected = {name: checksums[name] for name in checksums if name not in names}
    storage.write_record(directory / MANIFEST, {"sha256": unaffected})
    try:
        yield
    finally:
        for name, previous_time in modification_times.items():
            if _get_modification_time(directory / name) not in (None, previous_time):
                checksums[name] = _hash_file(directory / name)
        storage.write_record(directory / MANIFEST, {"sha256": dict(sorted(checksums.items()))})


def read_result(path: Path, overwrite: bool) -> storage.Record:
    """Read the JSON result that a command is about to reuse or replace.

    Args:
        path: The result's file.
        overwrite: Whether a file that is not a readable result may be replaced.

    Returns:
        The record, or an empty one if there is none.
    """
    if not path.exists():
        return {}
    try:
        return storage.read_record(path)
    except InputError:
        reject_conflict(path, "is not a result that this release can read", overwrite)
        return {}


def check_same_data(
    path: Path, previous: storage.Record, data: str | None, overwrite: bool
) -> None:
    """Check that a stored result is of the same data as the result that replaces it.

    Args:
        path: Where the result is stored.
        previous: The stored result.
        data: The digest of the new result's dataset, or None if it has none.
        overwrite: As for `reject_conflict`.
    """
    if data and previous.get("data", data) != data:
        reject_conflict(path, "contains a result of other data", overwrite)


def check_run_contents(run_directory: Path, generated_names: Collection[str]) -> None:
    """Check that a run directory contains only a run.

    The directory is replaced whole, so `overwrite` does not waive this check.

    Args:
        run_directory: The directory of one run, which need not exist.
        generated_names: The entries that a run writes in addition to a directory per seed.
    """
    from zoo import store  # here, since Orbax is slow to import

    checkpoint_entries = {store.CARD, store.ARRAYS, store.ROWS}
    for path in sorted(run_directory.rglob("*")):
        relative_path = path.relative_to(run_directory)
        first, *rest = relative_path.parts
        if first.isdigit() and (rest or path.is_dir()):
            is_generated = not rest or bool(_SEED_FILE.fullmatch("/".join(rest)))
        else:
            is_generated = first in generated_names and (not rest or rest[0] in checkpoint_entries)
        if not is_generated and not _SYSTEM_FILE.fullmatch(path.name):
            reject_conflict(run_directory, f"holds {relative_path}, which no run wrote", None)


def list_linked_plots(report_path: Path) -> list[str]:
    """List the images that a generated report links to.

    Args:
        report_path: A Markdown file, which need not exist.

    Returns:
        The images' file names; none if the file is not a generated report.
    """
    content = report_path.read_text("utf-8", "replace") if report_path.is_file() else ""
    if not content.startswith(REPORT_TITLE):
        return []
    links = re.findall(r"^!\[.*\]\((.+)\)$", content, re.MULTILINE)
    return [Path(urllib.parse.unquote(link)).name for link in links]


def _has_generated_format(path: Path) -> bool:
    """Recognise output without a manifest entry: of an older release, or of a killed process."""
    content = path.read_bytes()
    first_line = content.partition(b"\n")[0].strip()
    match path.suffix:
        case ".md":
            return first_line.startswith(REPORT_TITLE.encode())
        case ".csv":
            return {b"commit", b"format_version"} <= set(first_line.split(b","))
        case ".png":
            is_tagged = f"Software\0{PLOT_SOFTWARE}".encode() in content
            return is_tagged or path.name in list_linked_plots(path.with_name(REPORT))
        case ".toml":
            return first_line.startswith(b"format_version") and path.with_name("trials").is_dir()
    return False


def _read_manifest(directory: Path) -> dict[str, str]:
    try:
        return dict(json.loads((directory / MANIFEST).read_bytes())["sha256"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _hash_file(path: Path) -> str:
    """Git may convert the line endings of a published report, which is not an edit."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _get_modification_time(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
