"""What is to be predicted, and which rows train, validate and test."""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zoo.data.dataset import Split, Target
from zoo.data.splits import stratified_parts
from zoo.data.tabular.sheet import Coded, Sheet, as_text, key, listed, places_in
from zoo.data.tabular.values import MISSING, read_values
from zoo.errors import InputError

_FEW, _MOST_CLASSES = 20, 1000
_PARTS = (
    ("train", "training", "tr"),
    ("validation", "valid", "val", "dev", "validate", "va"),
    ("test", "testing", "te", "holdout"),
)
_PART_OF = {word: number for number, words in enumerate(_PARTS) for word in words}
_NO_PART = MISSING - {"none"}


class Labels(NamedTuple):
    """As in `Dataset`."""

    values: np.ndarray
    classes: tuple[str, ...]
    target: Target

    @property
    def known(self) -> np.ndarray:
        return self.values >= 0 if self.target == "classes" else ~np.isnan(self.values).all(1)

    def describe(self) -> str:
        if self.target == "classes":
            counts = np.bincount(self.values[self.known])
            each = (f"{name} ({count:,})" for name, count in zip(self.classes, counts, strict=True))
            held = f"{len(self.classes)} classes: {listed(each)}"
        else:
            held = f"{self.target} from {np.nanmin(self.values):g} to {np.nanmax(self.values):g}"
        return f"{held}; {(~self.known).sum():,} without a label"


def read_labels(sheet: Sheet, columns: Sequence[str], kinds: Mapping[str, str]) -> Labels:
    """Several columns are all flags or all numbers."""
    if len(columns) == 1 and columns[0] not in sheet.vectors:
        return _single(sheet, columns[0], kinds.get(columns[0], ""))
    found: dict[str, np.ndarray] = {}
    for column in columns:
        if column in sheet.vectors:
            found |= {f"{column} {n}": x for n, x in enumerate(sheet.vectors[column].T)}
        elif (values := read_values(sheet, column)).kind in ("number", "boolean"):
            found[column] = values.data
        else:
            raise InputError(f"{sheet.name}: among several targets, {column!r} must hold numbers.")
    table = np.stack(list(found.values()), 1).astype(np.float32)
    are_flags = np.isin(table[~np.isnan(table)], (0, 1)).all() and not kinds.keys() & columns
    return Labels(table, tuple(found), "flags" if are_flags else "numbers")


def split_columns(sheet: Sheet, named: str | None) -> list[str]:
    """The one that names each row's part, or the masks of the parts."""
    if column := sheet.find(named or "split"):
        return [column]
    for column in filter(None, map(sheet.find, ("set", "subset", "partition", "part", "fold"))):
        if column not in sheet.vectors and "train" in map(key, sheet.coded(column)[0].texts):
            return [column]
    masks = [sheet.find(*(f"{word}_mask" for word in words)) for words in _PARTS]
    return list(filter(None, masks)) if masks[0] else []


def read_parts(sheet: Sheet, columns: Sequence[str]) -> np.ndarray:
    """For each row: 0 to train, 1 to validate, 2 to test, or -1."""
    if key(columns[0]).endswith("_mask") and key(columns[0])[:-5] in _PART_OF:
        parts = np.full(len(sheet.rows), -1)
        for column in columns:
            chosen = read_values(sheet, column, "boolean").data == 1
            if (twice := chosen & (parts >= 0)).any():
                raise sheet.fault(twice.argmax(), column, "the row is in another part too.")
            parts[chosen] = _PART_OF[key(column)[:-5]]
        return parts
    [coded] = sheet.coded(*columns)
    places = [-1 if t.lower() in MISSING else _PART_OF.get(key(t), -2) for t in coded.texts]
    if (parts := coded.spread(places, -1).astype(int)).min() == -2:
        raise sheet.fault(
            row := parts.argmin(),
            columns[0],
            f"{coded.texts[coded.codes[row]]!r} is not train, validation or test. "
            "Mend it, or name the column in --ignore.",
        )
    return parts


def split_labels(
    labels: Labels, given: np.ndarray | None, groups: np.ndarray | None, where: str
) -> tuple[Split, str]:
    """Parts that are not `given` are drawn from the training rows. A group stays together."""
    parts = np.where(labels.known, 0 if given is None else given, -1)
    lacking = [part for part in (1, 2) if part not in parts]
    rows = np.flatnonzero(parts == 0)
    if lacking and rows.size:
        _, firsts, places = np.unique(
            rows if groups is None else groups[rows], return_index=True, return_inverse=True
        )
        strata = labels.values[rows[firsts]]
        drawn = stratified_parts(strata if strata.ndim == 1 else strata[:, 0])[places]
        parts[rows] = np.where(np.isin(drawn, lacking), drawn, 0)
    split = Split.from_assignments(parts)
    for name, part in split._asdict().items():
        is_binary = labels.target == "classes" and len(labels.classes) == 2
        if not part.size or (is_binary and np.ptp(labels.values[part]) == 0):
            raise InputError(
                f"{where}: the {name} part would hold {'one class' if part.size else 'no label'} "
                "only. Label more rows, or split them otherwise."
            )
    drawn_parts = " and ".join(Split._fields[part] for part in lacking)
    how = "as given" + f", with {drawn_parts} drawn from train" * bool(lacking)
    unused = (labels.known & (parts < 0)).sum()
    how += f"; {unused:,} labelled rows are in no part" * int(unused > 0)
    return split, "stratified, with a fixed seed" if given is None else how


def _single(sheet: Sheet, column: str, kind: str) -> Labels:
    where = f"{sheet.name}, column {column!r}"
    cure = "If they are classes, name the column in --categories."
    values = read_values(
        sheet, column, kind or "category" * (column in sheet.categorical), "", cure
    )
    if values.kind == "date":
        raise InputError(f"{where} holds dates. Predict a number, such as the days until each.")
    if values.kind == "category":
        labels = _classes(values.data, as_typed=kind == "category")
    elif values.kind == "boolean":
        labels = _classes(sheet.coded(column)[0], as_typed=False, meanings=values.data)
    else:
        labels = _from_numbers(values.data, column, where, bool(kind))
    if len(distinct := np.unique(labels.values[labels.known])) < 2:
        held = "only one value" if distinct.size else "no label"
        raise InputError(f"{where} holds {held}. It takes two different ones to learn anything.")
    if len(labels.classes) > min(_MOST_CLASSES, max(labels.known.sum() / 2, _FEW)):
        raise InputError(
            f"{where} holds {len(labels.classes):,} classes in {labels.known.sum():,} rows. "
            f"The limit is half the rows, and {_MOST_CLASSES:,}. Is it the right --target?"
        )
    return labels


def _from_numbers(x: np.ndarray, column: str, where: str, are_numbers: bool) -> Labels:
    distinct = np.unique(x[~np.isnan(x)])
    whole = not are_numbers and (distinct % 1 == 0).all()
    if whole and len(distinct) <= max(min(_FEW, (~np.isnan(x)).sum() / 3), 2):
        codes = np.where(np.isnan(x), -1, distinct.searchsorted(x)).astype(np.int32)
        return Labels(codes, tuple(map(as_text, distinct + 0)), "classes")
    if whole and distinct[0] in (0, 1) and np.ptp(distinct) == len(distinct) - 1:
        raise InputError(
            f"{where} holds every whole number from {distinct[0]:g} to {distinct[-1]:g}, which "
            "could be classes or amounts. Name the column in --categories or in --numbers."
        )
    if np.abs(distinct).max(initial=0) > np.sqrt(np.finfo(np.float32).max):
        raise InputError(f"{where} holds numbers too large to square. Use a larger unit.")
    return Labels(x.astype(np.float32)[:, None], (column,), "numbers")


def _classes(coded: Coded, as_typed: bool, meanings: np.ndarray | None = None) -> Labels:
    """Spellings of one class take the most common one's name. Booleans give the `meanings`."""
    counts = np.bincount(coded.codes + 1, minlength=len(coded.texts) + 1)[1:]
    keys = list(coded.texts if as_typed else map(key, coded.texts))
    if meanings is not None:
        firsts = np.unique(coded.codes, return_index=True)[1][-len(keys) :]
        keys = list(map(as_text, meanings[firsts]))
    spellings = collections.defaultdict(list)
    for text, own, count in zip(coded.texts, keys, counts, strict=True):
        if own and (as_typed or text.lower() not in _NO_PART):
            spellings[own].append((count, text))
    order = (
        list(spellings) if all(map(str.isdecimal, spellings)) and as_typed else sorted(spellings)
    )
    codes = coded.spread(places_in(order, keys), -1).astype(np.int32)
    return Labels(codes, tuple(max(spellings[own])[1] for own in order), "classes")
