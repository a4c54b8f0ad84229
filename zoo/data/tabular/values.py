"""What a column holds: numbers, booleans, dates or categories, however they are spelled."""

import contextlib
import datetime
import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from zoo.data.tabular.sheet import Coded, Sheet

MISSING = frozenset(("na", "n/a", "#n/a", "nan", "null", "none", "nat", "-", "–", "—", "?", "\\n"))
_TRUE, _FALSE = ("true", "yes", "y", "t", "1"), ("false", "no", "n", "f", "0")
_BOOLEANS = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE, 0.0)
_SAMPLE = 200  # rows, by which a column's kind is first told
_DECORATION = re.compile(r"[$€£¥₹]|(?<=\d)[ '’](?=\d{3}(\D|$))")
_PLAIN = re.compile(
    r"[-+]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?inf.*"
)
_DATE = re.compile(r"(\d{1,4}|[a-z]{3,9})[-/. ]+(\d\d?|[a-z]{3,9})[-/., ]+(\d{1,4})\b(.*)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIMES = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_CURES = {
    "number": "Save the numbers without thousands separators, and with a decimal point.",
    "date": "Save the dates as year-month-day.",
}


class Values(NamedTuple):
    kind: str  # "number", "boolean", "date" or "category"
    data: Any  # `Coded` for categories; else floats, with NaN where one is missing
    style: str = ""  # the decimal mark, or whether the "day" or the "month" comes first


def read_values(
    sheet: Sheet, column: str, kind: str = "", style: str = "", cure: str = ""
) -> Values:
    """Without a `kind`, the one that most rows have. `style` settles what is left open."""
    [coded] = sheet.coded(column)
    words, absent = _normalise_tokens(coded)
    if (kind := kind or _usual_kind(coded, words, absent)) == "category":
        return Values(kind, coded)
    read, styles = _READERS[kind]
    if kind == "number":
        style = sheet.decimal or style or "." * all("," not in word for word in words)
    found = {each: np.array([read(word, each) for word in words], float) for each in styles}
    misses = {each: np.isnan(x) & ~absent for each, x in found.items()}
    missed_rows = {each: coded.spread(misses[each], False).sum() for each in styles}
    best, *others = sorted(styles, key=lambda each: (missed_rows[each], each != style))

    def check(bad: np.ndarray, fault: str) -> None:
        if (rows := coded.spread(bad, False)).any():
            cell = coded.texts[coded.codes[rows.argmax()]]
            raise sheet.fault(rows.argmax(), column, f"{cell!r} {fault}".strip())

    check(misses[best], f"is not a {kind}, as the column's values are. Mend or empty it. {cure}")
    check(np.isinf(found[best]), "is infinite. Give a finite number, or empty the cell.")
    for other in (each for each in others if not missed_rows[each]):
        if best != style:
            check((found[best] != found[other]) & ~absent, f"can be read two ways. {_CURES[kind]}")
            best = ""
    return Values(kind, coded.spread(found[best or styles[0]], np.nan), best)


def infer_kind(sheet: Sheet, column: str) -> str:
    """Infer what a column contains.

    Args:
        sheet: The table.
        column: The name of a column that is not a vector.

    Returns:
        The `Values.kind` that most of its rows have.
    """
    [coded] = sheet.coded(column)
    return _usual_kind(coded, *_normalise_tokens(coded))


def _normalise_tokens(coded: Coded) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct strings in normal form, and a mask of those that mean "missing"."""
    words = np.array([_plain(text) for text in coded.texts], object)
    return words, np.array([word in MISSING for word in words], bool)


def _usual_kind(coded: Coded, words: np.ndarray, absent: np.ndarray) -> str:
    if not (codes := coded.codes[~coded.spread(absent, True)]).size:
        return "number"
    if any(re.fullmatch(r"0\d+", word) for word in words):  # codes, such as 007
        return "category"
    if (present := set(words[~absent])) <= _BOOLEANS.keys() and present - {"0", "1"}:
        return "boolean"
    sample = words[np.sort(codes)[:: len(codes) // _SAMPLE + 1]]
    for kind in ("number", "date"):
        read, styles = _READERS[kind]
        fits = [any(not math.isnan(read(word, style)) for style in styles) for word in sample]
        if 2 * sum(fits) > len(fits):
            return kind
    return "category"


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")


def _number(word: str, mark: str) -> float:
    word, factor = _DECORATION.sub("", word).strip(), 1.0
    if word.startswith("(") and word.endswith(")"):  # an accountant's minus
        word, factor = word[1:-1], -1.0
    if word.endswith("%"):
        word, factor = word[:-1].strip(), factor / 100
    word = word.translate(str.maketrans(",.", ".,")) if mark == "," else word
    with contextlib.suppress(ValueError):
        if _PLAIN.fullmatch(word):
            return factor * float(word.replace(",", ""))
    return math.nan


def _date(word: str, first: str) -> float:
    """Seconds since 1970. A time without a zone counts as UTC."""
    with contextlib.suppress(ValueError):
        try:
            moment = datetime.datetime.fromisoformat(word.upper().removesuffix(" UTC"))
        except ValueError:
            moment = _spelled_date(word, first)
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
    return math.nan


def _spelled_date(word: str, first: str) -> datetime.datetime:
    if not (found := _DATE.fullmatch(re.sub(r"^[a-z]{3,9}, |(?<=\d)(st|nd|rd|th)\b", "", word))):
        raise ValueError(word)
    day, month, year, time = found.groups()
    if day.isdigit() and len(day) == 4:
        day, year = year, day
    elif day.isalpha() or (first == "month" and month.isdigit()):
        day, month = month, day
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
    pattern = f"{'%Y' if len(year) == 4 else '%y'} %m %d"
    for clock in _TIMES if time else ("",):
        with contextlib.suppress(ValueError):
            given = f"{year} {number} {day} {time.strip(', ')}".strip()
            return datetime.datetime.strptime(given, f"{pattern} {clock}".strip())
    raise ValueError(word)


_READERS: dict[str, tuple[Callable[[str, str], float], tuple[str, ...]]] = {
    "number": (_number, (".", ",")),
    "boolean": (lambda word, _: _BOOLEANS.get(word, math.nan), ("",)),
    "date": (_date, ("day", "month")),
}
