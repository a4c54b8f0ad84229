"""Text and tables of numbers in a folder or an archive, found by the ends of their names."""

import contextlib
import functools
import gzip
import io
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.data.dataset import check_size
from zoo.errors import InputError

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")


class Members(NamedTuple):
    readers: Mapping[str, Callable[[], bytes]]

    def find(self, ending: str) -> str | None:
        """The one name that ends so, in any letter case."""
        found = [name for name in self.readers if name.lower().endswith(ending.lower())]
        if len(found) > 1:
            raise InputError(f"It holds several datasets: {', '.join(sorted(found)[:3])}")
        return found[0] if found else None

    def read(self, ending: str) -> bytes:
        if (name := self.find(ending)) is None:
            raise InputError(f"It lacks a file whose name ends in {ending}")
        return self.readers[name]()

    def text(self, ending: str) -> str:
        name, content = self.find(ending), self.read(ending)
        if ending.lower().endswith(".gz"):
            with gzip.open(io.BytesIO(content)) as file:
                check_size(file.seek(0, io.SEEK_END))
            content = gzip.decompress(content)
        try:
            return content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{name} is not UTF-8 text. Save it as that") from None

    def table(
        self, ending: str, rows: int | None = None, columns: int | None = None, whole: bool = True
    ) -> np.ndarray:
        """Whole numbers, or else finite ones, of the given shape."""
        name, table = self.find(ending), _parse(self.text(ending), self.find(ending))
        table = table.reshape(0, columns or 1) if not table.size else table
        for count, wanted, what in zip(
            table.shape, (rows, columns), ("rows", "columns"), strict=True
        ):
            if wanted not in (None, count):
                raise InputError(f"{name} has {count} {what} of numbers, not {wanted}")
        limit = 2.0**53 if whole else np.finfo(np.float32).max
        bad = ~(np.abs(table) <= limit) | (whole & (table != table.round()))
        if bad.any():
            (row, column), kind = np.argwhere(bad)[0], "whole" if whole else "finite"
            raise InputError(
                f"{name} has {table[row, column]:g} in row {row + 1}: not a {kind} number"
            )
        return table.astype(np.int64 if whole else np.float32)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Members]:
    """The files of an archive, or of a folder and up to three levels below it; or just one."""
    if path.is_dir():
        files = (file for depth in range(4) for file in path.glob("[!.]*/" * depth + "[!.]*"))
        sizes = {file: file.stat().st_size for file in files if file.is_file()}
        yield Members(
            {
                file.relative_to(path).as_posix(): _reader(file.read_bytes, size)
                for file, size in sizes.items()
            }
        )
    elif not path.name.lower().endswith(ARCHIVES):
        yield Members({path.name: _reader(path.read_bytes, path.stat().st_size)})
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield _visible({m.filename: m.file_size for m in archive.infolist()}, archive.read)
    else:
        with tarfile.open(path) as tar:
            extract: Callable = tar.extractfile
            yield _visible({m.name: m.size for m in tar if m.isfile()}, lambda n: extract(n).read())


def _visible(sizes: Mapping[str, int], read: Callable[[str], bytes]) -> Members:
    names = (name for name in sizes if not Path(name).name.startswith("."))
    return Members({name: _reader(functools.partial(read, name), sizes[name]) for name in names})


def _reader(read: Callable[[], bytes], size: int) -> Callable[[], bytes]:
    def checked() -> bytes:
        check_size(size)
        return read()

    return checked


def _parse(text: str, name: str | None) -> np.ndarray:
    """Empty rows are skipped, and so are titles above the first row that holds only numbers."""
    start = re.search(r'^[ \t"]*[-+.]?\d[-+.,;\deE \t"]*\r?$', text, re.MULTILINE)
    first = start.start() if start else 0
    if re.search(r'(^|[,;\t])[ "]*[-+]?[\d.]+[ "]*([,;\t]|\r?$)', text[:first], re.MULTILINE):
        first = 0  # not a title, but a row of data with a fault in it
    separator = next((mark for mark in ";\t," if mark in text[first:]), None)
    lines = text[first:].splitlines()
    rows = [row for line in lines if (row := line.strip(" \t,;"))]
    if not rows:
        return np.zeros((0, 0))
    try:
        return np.loadtxt(rows, delimiter=separator, quotechar='"', comments=None, ndmin=2)
    except ValueError as error:
        cause = str(error).split(";")[0].rstrip(".")
        raise InputError(
            f"{name} must be a table of numbers with a decimal point: {cause}"
        ) from None
