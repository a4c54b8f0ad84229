"""Where the data of a text file begins, and a copy of it that DuckDB reads row for row."""

import collections
import csv
import gzip
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import duckdb

from zoo.data.dataset import check_size
from zoo.data.tabular.sheet import key
from zoo.errors import InputError

_HEAD_CHARACTERS, _HEAD_LINES, _CHUNK = 2**22, 200, 2**18
_NOTE = re.compile(r"#(\s|$)")  # where fields are separated, "#7" and "#jax" may be ids
_SPACED_NOTE = re.compile(r"^[#%].*| #.*", re.MULTILINE)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


class Row(NamedTuple):
    number: int
    fields: list[str]  # without empty ones at the end


class Head(NamedTuple):
    """The first rows of a file, without those that are empty or comments."""

    separator: str
    rows: list[Row]
    commented: Row | None  # the last comment above them, which may be a header
    widest: int  # counting empty fields

    @property
    def width(self) -> int:
        """The usual number of fields."""
        counts = collections.Counter(len(row.fields) for row in self.rows[::-1])
        return counts.most_common(1)[0][0]

    @property
    def first(self) -> Row:
        """Below any titles."""
        if self.separator == " ":
            return next(row for row in self.rows if len(row.fields) == self.width)
        filled = [sum(map(bool, row.fields)) for row in self.rows]
        return self.rows[next(n for n, count in enumerate(filled) if count >= min(max(filled), 2))]

    def header(self, expected: Iterable[str]) -> Row:
        """The row that names the columns, if any row does."""
        below = self.rows[self.rows.index(self.first) :]
        wide, keys = [row for row in below if len(row.fields) >= self.width], {*map(key, expected)}
        if is_number_in(wide[0]) and self.commented and len(self.commented.fields) == self.width:
            wide.insert(0, self.commented)
        return next((row for row in wide[:10] if keys & {*map(key, row.fields)}), wide[0])


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def is_number_in(row: Row) -> bool:
    return any(map(is_number, row.fields))


def read_head(path: Path) -> Head:
    with _opened(path) as file:
        lines = file.read(_HEAD_CHARACTERS).split("\n")
        lines = lines[: -1 if file.read(1) else None][:_HEAD_LINES]
    if any("\0" in line for line in lines):
        raise InputError("It is not UTF-8 text. Save it as that")
    separator = _separator([line for line in lines if line.strip() and not _NOTE.match(line)])

    def rows_of(lines: list[str]) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    cleaned = _cleaned("\n".join(lines) + "\n", separator)[0].split("\n")
    parsed = list(rows_of([f"{line}\n" for line in cleaned]))
    rows = [Row(n, fields) for n, row in enumerate(parsed, 1) if (fields := _trimmed(row))]
    if not rows:
        raise InputError("It holds no data")
    notes = [Row(n, [line]) for n, line in enumerate(lines[: rows[0].number - 1], 1) if "#" in line]
    commented = None
    for number, [line] in notes[-1:]:
        commented = Row(number, _trimmed(next(rows_of([line.lstrip("# \t")]))))
    return Head(separator, rows, commented, max(map(len, parsed)))


def copy_cleaned(path: Path, separator: str, copy: Path) -> tuple[int, bool]:
    """Returns the number of comments, and whether any field is quoted."""
    comments, quoted, size = 0, False, 0
    with _opened(path) as file, copy.open("w", encoding="utf-8", newline="") as out:
        while chunk := file.read(_CHUNK) + file.readline():
            check_size(size := size + len(chunk))
            text, found = _cleaned(chunk.removesuffix("\n") + "\n", separator)
            comments, quoted = comments + found, quoted or '"' in chunk
            out.write(text)
    return comments, quoted


def _opened(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def _separator(lines: list[str]) -> str:
    """A space stands for any run of white space."""
    lines = [line for line in lines if line[0] != "%"] or lines
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect() as connection:
        (sample := Path(scratch) / "sample.csv").write_text("\n".join(lines) + "\n", "utf-8")
        # The first way sees past titles, and the others past rows of other lengths.
        for way in ("", ", null_padding=true, strict_mode=false", ", ignore_errors=true"):
            options = f"all_varchar=true, header=false, comment='', quote='\"', escape='\"'{way}"
            query = f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, {options})"
            try:
                [(separator, columns)] = connection.execute(query, [str(sample)]).fetchall()
            except duckdb.Error:
                continue
            if columns > 1 and 2 * sum(separator in line for line in lines) >= len(lines):
                return separator
    return " " if all(len(line.split()) > 1 for line in lines[len(lines) > 2 :]) else ","


def _cleaned(text: str, separator: str) -> tuple[str, int]:
    """Comments and blank lines become rows of one empty field, so that rows keep their numbers."""
    text, comments = f"\n{text}", 0
    if separator == " ":
        text = text.replace("\t", " ")
        text = re.sub("  +", " ", text) if "  " in text else text
        text = text.replace("\n ", "\n").replace(" \n", "\n")
        if "#" in text or "%" in text:
            text, comments = _SPACED_NOTE.subn("", text)
    elif "#" in text:
        text, comments = re.subn(rf"\n#( .*|[^\n{re.escape(separator)}]*)(?=\n)", "\n", text)
    if "\n\n" in text:
        text = re.sub("\n(?=\n)", '\n""', text)
    return text[1:], comments


def _trimmed(row: list[str]) -> list[str]:
    fields = [field.strip() for field in row]
    while fields and not fields[-1]:
        fields.pop()
    return fields
