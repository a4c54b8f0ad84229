"""Columns as features, by statistics of the training rows that a checkpoint can keep."""

import collections
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zoo.data.dataset import check_size
from zoo.data.tabular.sheet import Coded, Sheet, key, listed, places_in
from zoo.data.tabular.values import Values, infer_kind, read_values
from zoo.errors import InputError

MOST_CATEGORIES = 256
_FEWEST_NAMES = 20  # distinct texts, below which a column is never taken for names
_ID = re.compile(r"(.+_)?(id|uuid|guid)|index|unnamed.*|_index_level_\d+_")
_SERIAL_NUMBER = re.compile(r"(.+_)?(number|no|nr|num|key|code|ref|reference|serial)\.?|.*#")
_MAX_SERIAL_STEP = 2  # the median gap between sorted values, up to which integers are a counter


class Feature(NamedTuple):
    """How one column becomes `width` numbers."""

    column: str
    kind: str  # one of `Values`, "vector", "structure" or "constant"
    width: int = 1  # for a number 2 if it had gaps, which the second then marks
    centre: float = 0.0
    scale: float = 1.0
    categories: Sequence[str] = ()
    style: str = ""

    @property
    def names(self) -> list[str]:
        if self.kind in ("number", "boolean", "date"):
            return [self.column, f"{self.column} is missing"][: self.width]
        return [f"{self.column} {each}" for each in self.categories or range(self.width)]


class Encoded(NamedTuple):
    features: list[Feature]
    table: np.ndarray  # a row for each of the sheet's
    notes: list[str]


def fit_features(
    sheet: Sheet, columns: Sequence[str], train: np.ndarray, kinds: Mapping[str, str]
) -> Encoded:
    """`kinds` holds those that the user chose; such a column is used if it possibly can be."""
    found, left_out = [], collections.defaultdict(list)
    chosen = dict.fromkeys(sheet.categorical, "category") | dict(kinds)
    ids = {column for column in columns if _ID.fullmatch(_words(column))} - kinds.keys()
    chosen |= _find_non_numeric_kinds(sheet, [c for c in columns if kinds.get(c) == "number"])
    wanted = {c: Feature(c, "category" if c in ids else chosen.get(c, "")) for c in columns}
    for column, values in _read(sheet, list(wanted.values())).items():
        if reason := _flaw(values, column in ids, column in kinds):
            left_out[reason].append(column)
        elif column not in kinds and _is_serial_number(column, values):
            left_out["ids"].append(column)
        elif (feature := _fit(column, values, train)).width:
            found.append((feature, values))
        else:
            left_out["empty in the training rows"].append(column)
    encoded = _encode(sheet, found)
    notes = [f"left out, as {reason}: {listed(names)}" for reason, names in left_out.items()]
    return encoded._replace(notes=encoded.notes + notes)


def apply_features(sheet: Sheet, features: Sequence[Feature], others: Collection[str]) -> Encoded:
    """Those of a trained model, whose columns are matched by name. `others` are left out."""
    purpose = "which the model was trained with"
    features = [each._replace(column=sheet.require(each.column, purpose)) for each in features]
    read = _read(sheet, features)
    encoded = _encode(sheet, [(each, read[each.column]) for each in features])
    unused = [column for column in others if column not in read]
    notes = [f"left out, as unknown to the model: {listed(unused)}"] * bool(unused)
    return encoded._replace(notes=encoded.notes + notes)


def _words(column: str) -> str:
    return key(re.sub(r"(?<=[a-z])(?=(I[dD]|Number|No|Key|Code)$)", "_", column))


def _find_non_numeric_kinds(sheet: Sheet, columns: Sequence[str]) -> dict[str, str]:
    """Return the dates and booleans among the `--numbers`, which keep their own parsers."""
    excluded = sheet.vectors.keys() | sheet.numbers([c for c in columns if c not in sheet.vectors])
    kinds = {column: infer_kind(sheet, column) for column in columns if column not in excluded}
    return {column: kind for column, kind in kinds.items() if kind in ("date", "boolean")}


def _is_serial_number(column: str, values: Values) -> bool:
    """Whether a column has a distinct integer per row, and is a counter or is named like an id."""
    if values.kind != "number":
        return False
    numbers = values.data[~np.isnan(values.data)]
    if len(numbers) <= _FEWEST_NAMES or (numbers % 1).any():
        return False
    steps = np.diff(np.sort(numbers))
    if not steps.all():
        return False
    return bool(_SERIAL_NUMBER.fullmatch(_words(column)) or np.median(steps) <= _MAX_SERIAL_STEP)


def _read(sheet: Sheet, features: Sequence[Feature]) -> dict[str, Values]:
    single = [each for each in features if each.column not in sheet.vectors]
    plain = sheet.numbers([each.column for each in single if each.kind in ("", "number")])

    def read(feature: Feature) -> Values:
        column, kind = feature[:2]
        if kind and (kind == "vector") != (column in sheet.vectors):
            raise InputError(f"{sheet.name}, column {column!r}: each row must hold a {kind}.")
        if column in sheet.vectors:
            if not (finite := np.isfinite(sheet.vectors[column]).all(1)).all():
                raise sheet.fault(finite.argmin(), column, "it must hold finite numbers.")
            return Values("vector", sheet.vectors[column])
        if column in plain:
            return Values("number", plain[column])
        cure = "" if kind else "Or name the column in --categories or --ignore."
        return read_values(sheet, column, kind, feature.style, cure)

    return {feature.column: read(feature) for feature in features}


def _flaw(values: Values, is_id: bool, is_chosen: bool) -> str:
    if values.kind == "vector":
        return ""
    if values.kind != "category":
        same = np.array_equal(values.data, values.data[:1].repeat(len(values.data)), True)
        return "the same in every row" * same
    distinct, filled = len(values.data.texts), (values.data.codes >= 0).sum()
    if is_id and distinct == filled:
        return "ids"
    if not is_chosen and distinct > max(filled / 2, _FEWEST_NAMES):
        return "different in most rows"
    return "the same in every row" * int(np.ptp(values.data.codes) == 0)


def _fit(column: str, values: Values, train: np.ndarray) -> Feature:
    if values.kind == "vector":
        return Feature(column, "vector", values.data.shape[1])
    if values.kind == "category":
        texts, codes = _folded(values.data)
        counts = np.bincount(codes[train] + 1, minlength=len(texts) + 1)[1:]
        common = np.argsort(-counts, kind="stable")[: min((counts > 0).sum(), MOST_CATEGORIES)]
        return Feature(column, "category", len(common), categories=sorted(texts[common]))
    known = values.data[train][~np.isnan(values.data[train])]
    if not known.size:
        return Feature(column, values.kind, 0)
    if np.isin(known, (0, 1)).all():
        centre, scale = 0.0, 1.0
    elif 2 * np.count_nonzero(known) < len(known):  # zeros stay, since sparse features are quicker
        centre, scale = 0.0, np.sqrt(np.square(known[known != 0]).mean())
    else:
        centre, scale = known.mean(), known.std() if np.ptp(known) else abs(known[0])
    width = 1 + (len(known) < len(train))
    return Feature(column, values.kind, width, float(centre), float(scale), style=values.style)


def _folded(coded: Coded) -> Coded:
    """Spellings that differ only in case or spacing are one category."""
    texts, places = np.unique(np.array([*map(key, coded.texts)], object), return_inverse=True)
    return Coded(texts, coded.spread(places, -1))


def _encode(sheet: Sheet, found: Sequence[tuple[Feature, Values]]) -> Encoded:
    ends = np.cumsum([0, *(feature.width for feature, _ in found)]).tolist()
    check_size(4 * len(sheet.rows) * ends[-1], f"The features of {sheet.name}")
    table, kinds = np.zeros((len(sheet.rows), ends[-1]), np.float32), collections.defaultdict(list)
    gaps, rare = [], []
    for (feature, (kind, data, _)), start in zip(found, ends, strict=False):
        block, column = table[:, start : start + feature.width], feature.column
        kinds[kind].append(column)
        if kind == "vector":
            if data.shape[1] != feature.width:
                raise sheet.fault(0, column, f"the model takes {feature.width} numbers here.")
            block[:] = data
        elif kind == "category":
            folded = _folded(data)
            places = folded.spread(places_in(feature.categories, folded.texts), -1)
            block[places >= 0, places[places >= 0]] = 1
            if count := ((places < 0) & (data.codes >= 0)).sum():
                rare.append(f"{column} ({count:,} rows)")
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                block[:, 0] = np.where(np.isnan(data), 0, (data - feature.centre) / feature.scale)
            if not np.isfinite(block[:, 0]).all() or not np.isfinite(feature.scale):
                raise sheet.fault(np.nanargmax(np.abs(data)), column, "it is too large a number.")
            block[:, 1:] = np.isnan(data)[:, None]
            if count := np.isnan(data).sum():
                gaps.append(f"{column} ({count:,} rows)")
    notes = [f"{kind} features: {listed(names)}" for kind, names in kinds.items()]
    notes += [f"gaps filled in: {listed(gaps)}"] * bool(gaps)
    notes += [f"rare or unseen categories, read as empty: {listed(rare)}"] * bool(rare)
    return Encoded([feature for feature, _ in found], table, notes)
