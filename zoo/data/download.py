"""Finds a dataset's files in `ZOO_DATA` or the cache, or downloads them. All are hash-checked."""

import gzip
import http.client
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any

import pooch
from tqdm import tqdm

from zoo.cache import cache_folder
from zoo.data.catalogue import SOURCES, Source
from zoo.data.members import opened
from zoo.errors import InputError

CONNECT_TIMEOUT_SECONDS = 15.0
READ_TIMEOUT_SECONDS = 60.0  # between bytes
RETRY_COUNT = 3  # pooch waits 1, 2 and 3 seconds before them
_TRANSIENT_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_CORRUPTION_ERRORS = (ValueError, EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error)


class _PermanentError(Exception):
    """A failure that a retry would repeat. Pooch retries only ValueError and requests' errors."""


class _ProgressBar(tqdm):
    def __bool__(self) -> bool:
        """Pooch updates only a bar that is true, which tqdm's is not without a total."""
        return True


def fetch(source: Source) -> dict[str, Path]:
    return {file: _local(source, file) or _download(source, file) for file in source.files}


def _local(source: Source, file: str) -> Path | None:
    root, folder = os.environ.get("ZOO_DATA"), source.folder or source.name
    if not root or not (path := Path(root).expanduser() / folder / file).is_file():
        return None
    if not _is_published(path, source, file):
        raise InputError(
            f"{path} is not the published file: its SHA-256 differs. "
            f"Replace it with {source.address(file)}, or remove it."
        )
    return path


def _download(source: Source, file: str) -> Path:
    name = source.folder or source.name
    url = source.address(file)
    directory = cache_folder("data") / name
    if _is_published(directory / file, source, file):
        return directory / file
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
            path = Path(temporary_directory, Path(source.archive or file).name)
            _download_with_retries(url, path, lambda: _install(source, file, directory, path))
        return directory / file
    except (OSError, ValueError, _PermanentError) as error:  # requests' errors are OSErrors
        cause = _describe_failure(error)
        embedded = ", ".join(name for name, other in SOURCES.items() if other.embedded)
        together = [each for each in source.files if each not in source.addresses]
        files, origin = (
            ([file], url) if file in source.addresses else (together, source.address(""))
        )
        raise InputError(
            f"Could not download {url} ({cause}).\n"
            f"Put {', '.join(files)} from {origin} into {directory}, "
            f"or into a folder {name} under the one that ZOO_DATA names.\n"
            f"These datasets need no download: {embedded}."
        ) from error


def _download_with_retries(url: str, path: Path, install: Callable[[], None]) -> None:
    """Download to a temporary `path`. An attempt also fails if `install` finds it corrupt."""

    def attempt_download(url: str, _: str, registry: pooch.Pooch) -> None:
        responses: list[Any] = []
        progress = _ProgressBar(unit="B", unit_scale=True, ncols=79)
        downloader = pooch.HTTPDownloader(
            progressbar=progress,
            timeout=(CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS),
            hooks={"response": lambda response, **_: responses.append(response)},
        )
        try:
            with progress:  # pooch would leave the bar of a failed attempt open
                downloader(url, path, registry)
        except OSError as error:
            status = responses[-1].status_code if responses else 0
            if 400 <= status < 500 and status not in _TRANSIENT_CLIENT_ERRORS:
                raise _PermanentError(_describe_failure(error)) from error
            raise
        try:
            install()
        except _CORRUPTION_ERRORS as error:
            if responses[-1].headers.get("Content-Type", "").startswith("text/html"):
                raise _PermanentError(
                    "the server sent an HTML page instead of the file, as it does when a download "
                    "quota is exceeded or a sign-in is required"
                ) from error
            raise ValueError("the downloaded data has the wrong SHA-256") from error

    registry = pooch.Pooch(path.parent, "", {path.name: None}, {path.name: url}, RETRY_COUNT)
    registry.fetch(path.name, downloader=attempt_download)


def _install(source: Source, requested_file: str, directory: Path, downloaded: Path) -> None:
    """Verify the requested file, or each listed member of an archive, and move it to the cache."""
    for file in source.files if source.archive else [requested_file]:
        temporary_path = downloaded.with_name("member")
        temporary_path.write_bytes(_read_member(source, file, downloaded))
        if not _is_published(temporary_path, source, file):
            raise ValueError(file)
        path = directory / file
        path.parent.mkdir(parents=True, exist_ok=True)
        if not source.files[file]:
            _get_checksum_path(path).write_text(pooch.file_hash(temporary_path), "ascii")
        temporary_path.replace(path)


def _read_member(source: Source, file: str, downloaded: Path) -> bytes:
    if not source.archive:
        return downloaded.read_bytes()
    if source.archive.endswith(".gz"):
        return gzip.decompress(downloaded.read_bytes())
    with opened(downloaded) as members:
        return members.read(file)


def _describe_failure(error: BaseException) -> str:
    if not isinstance(error, OSError):
        return str(error)
    response = getattr(error, "response", None)
    if response is not None:
        return f"HTTP {response.status_code} {response.reason}"
    while error.__context__ and not isinstance(error, TimeoutError):
        error = error.__context__
    if isinstance(error, TimeoutError):
        return (
            f"timed out: no connection within {CONNECT_TIMEOUT_SECONDS:g} s, "
            f"or no data for {READ_TIMEOUT_SECONDS:g} s"
        )
    if isinstance(error, http.client.IncompleteRead):
        return "the connection closed before the end of the file"
    return getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"


def _is_published(path: Path, source: Source, file: str) -> bool:
    """A file without a published hash must match the one recorded at its download, if any."""
    expected = source.files[file]
    if not expected and _get_checksum_path(path).is_file():
        expected = _get_checksum_path(path).read_text("ascii", "replace") or "corrupt"
    return path.is_file() and expected in ("", pooch.file_hash(path))


def _get_checksum_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")
