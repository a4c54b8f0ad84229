"""A table with named columns, wherever it lies."""

import abc
import functools
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.errors import InputError

MOST_COLUMNS = 20_000


class Coded(NamedTuple):
    """A column as its distinct texts, and each row's place among them; -1 is an empty cell."""

    texts: np.ndarray  # in the order of `natural`
    codes: np.ndarray

    def spread(self, values: Any, empty: Any) -> np.ndarray:
        """From a value for each text to one for each row."""
        return np.append(values, empty)[self.codes]


class Sheet(abc.ABC):
    def __init__(self, name: str, columns: Sequence[str], rows: np.ndarray) -> None:
        self.name, self.columns = name, list(columns)
        self.rows = rows  # the number by which the user knows each
        self.vectors: dict[str, np.ndarray] = {}  # columns with several numbers in each cell
        self.categorical: set[str] = set()  # columns that their source declares so
        self.decimal = ""  # the decimal mark, if some cell shows it
        self.has_header = True  # or the columns' names are made up
        self.notes: list[str] = []  # on whatever was skipped
        if not len(rows):
            raise InputError(f"{name} has no rows of data.")
        if len(self._by_key) < len(columns):
            twice = next(c for c in columns if sum(key(c) == key(d) for d in columns) > 1)
            raise InputError(f"{name} has two columns named {twice!r}. Rename one.")

    @abc.abstractmethod
    def coded(self, *columns: str) -> list[Coded]:
        """The columns share their texts."""

    @abc.abstractmethod
    def numbers(self, columns: Sequence[str]) -> dict[str, np.ndarray]:
        """Those that hold only plain, finite numbers, with NaN for an empty cell."""

    def find(self, *names: str) -> str | None:
        """The column with the first of these names, whatever its case and spacing."""
        return next((self._by_key[key(name)] for name in names if key(name) in self._by_key), None)

    def require(self, name: str, purpose: str) -> str:
        if (column := self.find(name)) is None:
            raise InputError(
                f"{self.name} has no column {name!r}, {purpose}. It has {listed(self.columns)}."
            )
        return column

    def fault(self, row: Any, column: str, text: str) -> InputError:
        return InputError(f"{self.name}, row {self.rows[row]}, column {column!r}: {text}")

    def filled(self, *columns: str) -> list[Coded]:
        """Columns that name something in every row."""
        found = self.coded(*columns)
        for column, (_, codes) in zip(columns, found, strict=True):
            if codes.min() < 0:
                raise self.fault(codes.argmin(), column, "it is empty. Fill it, or remove the row.")
        return found

    @functools.cached_property
    def _by_key(self) -> dict[str, str]:
        return {key(column): column for column in self.columns}


class Frame(Sheet):
    """Columns in memory. Rows count from 0, as they do there."""

    def __init__(self, name: str, columns: Mapping[Any, Any]) -> None:
        self._cells = {str(title): _as_array(cells) for title, cells in columns.items()}
        if len(lengths := set(map(len, self._cells.values()))) > 1:
            raise InputError(f"The columns of {name} differ in length: {sorted(lengths)}.")
        super().__init__(name, list(self._cells), np.arange(max(lengths, default=0)))
        self.decimal = "."
        kinds = ((title, getattr(cells, "dtype", "")) for title, cells in columns.items())
        self.categorical = {str(title) for title, kind in kinds if str(kind) == "category"}
        for title, cells in self._cells.items():
            if cells.ndim > 1 or (cells.dtype == object and any(map(_is_vector, cells))):
                self.vectors[title] = as_vectors(self, title, cells)

    def coded(self, *columns: str) -> list[Coded]:
        own = [_distinct(self._cells[column]) for column in columns]
        texts = natural({text for found, _ in own for text in found} - {""})
        return [Coded(texts, places_in(texts, found)[codes]) for found, codes in own]

    def numbers(self, columns: Sequence[str]) -> dict[str, np.ndarray]:
        found = {c: self._cells[c] for c in columns if self._cells[c].dtype.kind in "iuf"}
        return {c: x.astype(float) for c, x in found.items() if not np.isinf(x).any()}


def key(name: str) -> str:
    """What is left of a name without its letter case and spacing."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def natural(texts: Iterable[str]) -> np.ndarray:
    """Shorter first, so that whole numbers come in their order."""
    return np.array(sorted(sorted(texts), key=len), object)


def places_in(known: Sequence[str] | np.ndarray, texts: Sequence[str] | np.ndarray) -> np.ndarray:
    """-1 for a text that is not known."""
    places = {text: place for place, text in enumerate(known)}
    return np.fromiter((places.get(text, -1) for text in texts), np.int32, len(texts))


def listed(names: Iterable[Any], most: int = 12) -> str:
    names = list(map(str, names))
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def as_vectors(sheet: Sheet, column: str, cells: np.ndarray) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            rows = np.asarray(cells if cells.ndim > 1 else cells.tolist(), np.float32)
    except (ValueError, TypeError):
        raise InputError(
            f"{sheet.name}, column {column!r}: each row must hold equally many numbers."
        ) from None
    return rows.reshape(len(rows), -1)


def _as_array(cells: Any) -> np.ndarray:
    if isinstance(cells, list | tuple):  # NumPy would give mixed values one type
        return np.fromiter(cells, object, len(cells))
    return np.atleast_1d(np.asarray(cells))


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _distinct(cells: np.ndarray) -> tuple[list[str], np.ndarray]:
    if cells.dtype != object:
        values, codes = np.unique(cells, return_inverse=True)
        return list(map(as_text, values)), codes
    places: dict[Any, int] = {}
    codes = np.fromiter((places.setdefault(cell, len(places)) for cell in cells), np.int32)
    return list(map(as_text, places)), codes


def as_text(value: Any) -> str:
    """Empty if it is missing. Whole numbers lose the ".0" that a gap in their column gave them."""
    if isinstance(value, str):
        return value.strip()
    text = str(value)
    return "" if text in ("None", "nan", "NaT", "<NA>") else text.removesuffix(".0")
