"""Tables in text and Parquet files. They stay in DuckDB, and only what is asked for leaves it."""

import contextlib
import glob
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from zoo.data.dataset import LARGEST, check_size, reading
from zoo.data.tabular import text
from zoo.data.tabular.sheet import MOST_COLUMNS, Coded, Sheet, as_vectors
from zoo.errors import InputError

PARQUET = (".parquet", ".pq")
_SETTINGS: dict[str, Any] = {"temp_directory": "", "autoinstall_known_extensions": False}
_LONGEST_LINE = 2**22
_COLUMNS_AT_ONCE = 256  # DuckDB plans a wider query in more than linear time
_BLANKS = " \t\n\xa0"
# Looking for a blank takes a third of the time that trimming does.
_TRIMMED = (
    f"CASE WHEN regexp_matches(COLUMNS(*), '^[{_BLANKS}]|[{_BLANKS}]$') "
    f"THEN nullif(trim(COLUMNS(*), '{_BLANKS}'), '') ELSE COLUMNS(*) END"
)
_SHOWS_MARK = {
    mark: re.compile(rf"[-+]?(0{pattern}\d+|\d+{pattern}(\d\d?|\d{{4,}}))")
    for mark, pattern in ((".", r"\."), (",", ","))
}


class FileSheet(Sheet):
    """The rows of the table `cells` from `first` on. Its columns are c0, c1 and so on."""

    def __init__(self, name: str, database: Any, titles: Sequence[str], first: int = 0) -> None:
        self._database = database
        filled = ", ".join(f"c{place}::VARCHAR" for place in range(len(titles)))
        self._wanted = f"rowid >= {first} AND coalesce({filled}) IS NOT NULL"
        rows = self._fetch(f"SELECT rowid::INTEGER FROM cells WHERE {self._wanted}")[0]
        titles = [title or f"unnamed {place}" for place, title in enumerate(titles, 1)]
        self._fields = {title: f"c{place}" for place, title in enumerate(titles)}
        super().__init__(name, titles, rows + 1)

    def coded(self, *columns: str) -> list[Coded]:
        cells = [f"{self._fields[column]}::VARCHAR" for column in columns]
        every = " UNION ALL ".join(
            f"SELECT {cell} AS text FROM cells WHERE {self._wanted}" for cell in cells
        )
        self._fetch(
            "CREATE OR REPLACE TABLE texts AS SELECT DISTINCT text "
            f"FROM ({every}) WHERE text IS NOT NULL ORDER BY length(text), text"
        )
        texts, found = np.asarray(self._fetch("FROM texts")[0], object), []
        # Every cell is among the texts, so if their hashes differ the quicker join is exact.
        [[hashes]] = self._fetch("SELECT count(DISTINCT hash(text)) FROM texts")
        key = "hash" if hashes == len(texts) else ""
        for cell in cells:
            rows, places = self._fetch(
                "SELECT cells.rowid::INTEGER AS row, texts.rowid::INTEGER AS place "
                f"FROM cells JOIN texts ON {key}(text) = {key}({cell}) "
                f"WHERE cells.rowid >= {self.rows[0] - 1} AND {cell} IS NOT NULL"
            )
            codes = np.full(self.rows[-1], -1, np.int32)
            codes[rows] = places
            found.append(Coded(texts, codes[self.rows - 1]))
        return found

    def numbers(self, columns: Sequence[str]) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for first in range(0, len(columns), _COLUMNS_AT_ONCE):
            some = columns[first : first + _COLUMNS_AT_ONCE]
            casts = ", ".join(f"{self._as_number(c)} AS n{n}" for n, c in enumerate(some))
            arrays = self._fetch(f"SELECT {casts} FROM cells")
            found |= {c: x[self.rows - 1] for c, x in zip(some, arrays, strict=True)}
        return {column: x for column, x in found.items() if not np.isinf(x).any()}

    def cells(self, column: str) -> np.ndarray:
        return self._fetch(f"SELECT {self._fields[column]} FROM cells")[0][self.rows - 1]

    def _as_number(self, column: str) -> str:
        """Infinite unless it is a plain number. A leading zero makes it a code."""
        cell = f"{self._fields[column]}::VARCHAR"
        plain = f"translate({cell}, ',.', '.!')" if self.decimal == "," else cell
        return (
            f"CASE WHEN {cell} IS NULL THEN 'nan'::DOUBLE WHEN {cell} >= '00' AND {cell} < '0:' "
            f"OR contains({cell}, '_') THEN 'inf'::DOUBLE "
            f"ELSE coalesce(TRY_CAST({plain} AS DOUBLE), 'inf'::DOUBLE) END"
        )

    def _fetch(self, query: str) -> list[np.ndarray]:
        with _mended_errors():
            return list(self._database.execute(query).fetchnumpy().values())


class TextFile:
    """A text file in DuckDB, before it is known whether it has a header."""

    def __init__(self, path: Path, expected: Iterable[str] = ()) -> None:
        """A row that holds one of the `expected` names is the header."""
        self.name, self._database = path.name, _connect()
        with reading(path), _mended_errors(), tempfile.TemporaryDirectory() as scratch:
            check_size(path.stat().st_size)
            self.head = text.read_head(path)
            self.header = self.head.header(expected)
            _check_width(self.head.widest)
            copy = Path(scratch) / "copy.csv"
            self._comments, quoted = text.copy_cleaned(path, self.head.separator, copy)
            self._load(copy, quoted)

    def sheet(self, has_header: bool = True) -> FileSheet:
        first = self.header.number if has_header else self.head.first.number - 1
        titles = self.header.fields
        if not has_header:
            width = max(len(row.fields) for row in self.head.rows if row.number > first)
            titles = ["source", "target", *(f"column {n}" for n in range(3, width + 1))][:width]
        self._check_nothing_beyond(len(titles), first)
        sheet = FileSheet(self.name, self._database, titles, first)
        cells = [cell for row in self.head.rows if row.number > first for cell in row.fields]
        marks = (mark for mark, shows in _SHOWS_MARK.items() if any(map(shows.fullmatch, cells)))
        sheet.decimal = next(marks, "")
        above = [row for row in self.head.rows if row.number < first + (not has_header)]
        sheet.notes += [f"skipped row {n}, a title: {' '.join(row)[:60]!r}" for n, row in above]
        sheet.notes += [f"skipped {self._comments:,} comments"] * bool(self._comments)
        sheet.notes += ["no header"] * (not has_header)
        sheet.has_header = has_header
        return sheet

    def recurs(self, cell: str) -> bool:
        """Whether the first two columns hold this text below the header."""
        query = f"FROM cells WHERE rowid >= {self.header.number} AND ? IN (c0, c1) LIMIT 1"
        return bool(self._database.execute(query, [cell]).fetchall())

    def _load(self, copy: Path, quoted: bool) -> None:
        fields = [f"c{place}" for place in range(self.head.widest + 1)]
        types = ", ".join(f"{field}: 'VARCHAR'" for field in fields)
        self._database.execute(
            f"CREATE TABLE cells AS SELECT {_TRIMMED} FROM read_csv("
            f"?, delim=?, columns={{{types}}}, auto_detect=false, header=false, null_padding=true, "
            f"quote='\"', escape='\"', comment='', parallel={not quoted}, hive_partitioning=false, "
            f"max_line_size={_LONGEST_LINE}, buffer_size={4 * _LONGEST_LINE})",
            [glob.escape(str(copy)), self.head.separator],
        )

    def _check_nothing_beyond(self, width: int, first: int) -> None:
        beyond = ", ".join(f"c{place}" for place in range(width, self.head.widest + 1))
        query = f"SELECT min(rowid) FROM cells WHERE rowid >= ? AND coalesce({beyond}) IS NOT NULL"
        if (row := self._database.execute(query, [first]).fetchall()[0][0]) is not None:
            raise InputError(
                f"{self.name}, row {row + 1}: it has more fields than the {width} columns. "
                "Name every column, and put quotes around text that holds the separator."
            )


def read_sheet(path: Path, expected: Iterable[str] = ()) -> FileSheet:
    """A table that has a header."""
    is_parquet = path.suffix.lower() in PARQUET
    return _read_parquet(path) if is_parquet else TextFile(path, expected).sheet()


def write_parquet(path: Path, columns: dict[str, np.ndarray]) -> None:
    with _connect() as database, _mended_errors():
        arrays = {c: x.astype(str) if x.dtype == object else x for c, x in columns.items()}
        database.register("arrays", arrays)
        quoted = ('"' + column.replace('"', '""') + '"' for column in arrays)
        kinds = ("::VARCHAR" * (x.dtype.kind == "U") for x in arrays.values())
        chosen = ", ".join(f"{c}{kind} AS {c}" for c, kind in zip(quoted, kinds, strict=True))
        database.sql(f"SELECT {chosen} FROM arrays").write_parquet(str(path))


def _read_parquet(path: Path) -> FileSheet:
    database, place = _connect(), [glob.escape(str(path.resolve()))]
    with reading(path), _mended_errors():
        sizes = "SELECT sum(total_uncompressed_size) FROM parquet_metadata(?)"
        check_size(database.execute(sizes, place).fetchall()[0][0] or 0)
        source = "read_parquet(?, hive_partitioning=false)"
        described = database.execute(f"DESCRIBE FROM {source}", place).fetchall()
        _check_width(len(described))
        cells = ", ".join(f"{_cell(n + 1, row[1])} AS c{n}" for n, row in enumerate(described))
        database.execute(f"CREATE TABLE cells AS SELECT {cells} FROM {source}", place)
    sheet = FileSheet(path.name, database, [row[0] for row in described])
    sheet.decimal = "."
    for title, (_, kind, *_) in zip(sheet.columns, described, strict=True):
        if re.fullmatch(r"(FLOAT|DOUBLE|\w*INT\w*)\[\d*\]", kind):
            sheet.vectors[title] = as_vectors(sheet, title, sheet.cells(title))
    return sheet


def _cell(place: int, kind: str) -> str:
    """Of a Parquet file, as `Frame` would spell it."""
    if kind in ("FLOAT", "DOUBLE"):
        return rf"nullif(regexp_replace(#{place}::VARCHAR, '\.0$', ''), 'nan')"
    return f"nullif(trim(#{place}), '')" if kind == "VARCHAR" else f"#{place}"


def _connect() -> Any:
    database = duckdb.connect(config=_SETTINGS | {"memory_limit": f"{2 * LARGEST}B"})
    database.execute("SET enable_progress_bar = false")
    return database


def _check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise InputError(f"It has {width:,} columns; the limit is {MOST_COLUMNS:,}")


@contextlib.contextmanager
def _mended_errors() -> Iterator[None]:
    """DuckDB's messages go on to recommend its own options."""
    try:
        yield
    except duckdb.Error as error:
        lines = str(error).split("Possible")[0].split("\n")
        cause = " ".join(line[:200] for line in lines[:3] if not line.startswith("Original Line"))
        cause = cause.split("Error: ", 1)[-1].replace("CSV Error on Line: ", "In row ")
        raise InputError(cause.strip(". ")) from None
