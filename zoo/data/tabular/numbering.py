"""From ids to numbers. They follow the ids' sorted order, so that of the rows does not matter."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from zoo.data.tabular.roles import (
    GRAPH_NAMES,
    GRAPHS,
    ID_NAMES,
    Roles,
    Tables,
    apart,
    named_ends,
    title_of,
)
from zoo.data.tabular.sheet import Coded, Sheet, key, listed, natural, places_in
from zoo.errors import InputError

_ROW_NUMBERS = ("id", "index", "edge_id")
_TOTALS = ("total", "totals", "grand_total", "sum")


class Numbered(NamedTuple):
    """By the titles of `Tables.sheets`."""

    ids: dict[str, np.ndarray]  # of each type's nodes, and of the graphs, by number
    numbers: dict[str, np.ndarray]  # for each row: its node, its graph, or its edge's two ends
    keys: dict[str, list[str]]  # the columns that say so
    owners: np.ndarray | None  # each node's graph, if there are several


def number(tables: Tables, roles: Roles, several: bool) -> Numbered:
    """In a set of graphs, an id need only be unique within its graph."""
    sheets, found = tables.sheets, Numbered({}, {}, {}, None)
    found.keys.update(
        {t: [_id_column(s, t, roles, tables.is_typed)] for t, s in tables.nodes.items()}
    )
    cells = {name: sheets[name].filled(*found.keys[name])[0] for name in tables.nodes}
    ends: dict[str, list[tuple[str, int, Coded]]] = {name: [] for name in tables.types}
    for relation, sheet in tables.edges.items():
        found.keys[title := title_of(relation)] = pair = _end_columns(sheet, relation[::2], roles)
        same = relation.sender == relation.receiver
        both = sheet.filled(*pair) if same else [sheet.filled(column)[0] for column in pair]
        found.numbers[title] = np.empty((len(sheet.rows), 2), np.int32)
        for side, name in enumerate(relation[::2]):
            ends[name].append((title, side, both[side]))
    owners = _number_graphs(tables, found) if several else {}
    for name, own in ends.items():
        texts = cells[name].texts if name in cells else _union([coded for *_, coded in own])
        places = [_recoded(coded, texts) for *_, coded in own]
        if several:
            places = [
                np.where(x < 0, -1, owners[title] * len(texts) + x)
                for (title, *_), x in zip(own, places, strict=True)
            ]
        if name in cells:
            mine = cells[name].codes + (owners[name] * len(texts) if several else 0)
            nodes = _unique(sheets[name], found.keys[name][0], cells[name], mine)
            found.numbers[name] = nodes.searchsorted(mine)
        else:
            nodes = np.unique(np.concatenate(places)) if several else np.arange(len(texts))
        found.ids[name] = texts[nodes % len(texts)]
        for (title, side, coded), x in zip(own, places, strict=True):
            numbers = nodes.searchsorted(x).clip(max=len(nodes) - 1) if several else x
            if name in cells and (unknown := nodes[numbers] != x).any():
                column = found.keys[title][side]
                raise _unknown(sheets[title], column, coded, unknown, sheets[name], texts)
            found.numbers[title][:, side] = numbers
        if name in cells:
            named = (found.numbers[title][:, side] for title, side, _ in own)
            _check_no_totals(sheets[name], name, found, named)
    return found._replace(owners=nodes // len(texts)) if several else found


def _check_no_totals(sheet: Sheet, name: str, found: Numbered, named: Iterable[np.ndarray]) -> None:
    """`named` are the nodes of this type at the ends of edges."""
    last = found.numbers[name][-1]
    if key(found.ids[name][last]) in _TOTALS and not any(last in nodes for nodes in named):
        fault = "it looks like a row of totals, and no edge names it. Remove the row."
        raise sheet.fault(-1, found.keys[name][0], fault)


def _id_column(sheet: Sheet, name: str, roles: Roles, is_typed: bool) -> str:
    if roles.id and (sheet.find(roles.id) or not is_typed):
        return sheet.require(roles.id, "which --id names")
    return sheet.find(f"{name}_id", f"{name}id", *ID_NAMES, name) or _candidates(sheet)[0]


def _candidates(sheet: Sheet) -> list[str]:
    """Without the row numbers that pandas and R put first."""
    first, *others = [c for c in sheet.columns if key(c) not in GRAPH_NAMES] or sheet.columns
    if others and key(first).startswith("unnamed") and (x := sheet.numbers([first])):
        return others if (np.diff(x[first]) == 1).all() else [first, *others]
    return [first, *others]


def _end_columns(sheet: Sheet, types: Sequence[str], roles: Roles) -> list[str]:
    if ends := apart(roles.ends):
        if len(ends) != 2 or key(ends[0]) == key(ends[1]):
            raise InputError(f"--ends takes two columns, not {listed(ends)}.")
        return [sheet.require(end, "which --ends names") for end in ends]
    typed = [sheet.find(f"{name}_id", f"{name}id", name) or "" for name in types]
    ends = typed if all(typed) and len(set(typed)) == 2 else named_ends(sheet.columns)
    if ends and sheet.has_header:
        return ends
    taken = {*map(key, (*apart(roles.target), roles.split or "split"))}
    ends = [column for column in _candidates(sheet) if key(column) not in taken]
    ends = ends[len(ends) > 2 and key(ends[0]) in _ROW_NUMBERS :]
    if len(ends) < 2:
        raise InputError(
            f"{sheet.name} has the columns {listed(sheet.columns)}. An edge list needs two for "
            "the ends of its edges, and a table of molecules one named smiles."
        )
    if len(ends) > 2 and not sheet.numbers(ends[2:3]) and ends[2] not in sheet.vectors:
        first, second, third = (set(sheet.coded(column)[0].texts) for column in ends[:3])
        if len(first & second) < max(len(first & third), len(second & third)):
            raise InputError(
                f"{sheet.name}: which two of {listed(ends)} are an edge's ends? Give --ends A,B."
            )
    return ends[:2]


def _number_graphs(tables: Tables, found: Numbered) -> dict[str, np.ndarray]:
    """The graph of each row of the nodes and edges. Tables without that column are one graph."""
    if tables.is_typed:
        raise InputError("A set of graphs cannot have types.")
    sheets, cells = tables.sheets, {}
    for title, sheet in sheets.items():
        if tables.graphs or sheet.find(*GRAPH_NAMES):
            column = sheet.find(*GRAPH_NAMES, *["id"] * (title == GRAPHS))
            column = sheet.require(column or "graph", "to say which graph each row belongs to")
            found.keys.setdefault(title, []).append(column)
            [cells[title]] = sheet.filled(column)
        else:
            cells[title] = Coded(natural("0"), np.zeros(len(sheet.rows), np.int32))
    texts = cells[GRAPHS].texts if tables.graphs else _union(list(cells.values()))
    owners = {title: _recoded(coded, texts).astype(np.int64) for title, coded in cells.items()}
    if tables.graphs:
        _unique(tables.graphs, found.keys[GRAPHS][0], cells[GRAPHS], owners[GRAPHS])
        for title in (title for title in owners if owners[title].min() < 0):
            column, unknown = found.keys[title][-1], owners[title] < 0
            raise _unknown(sheets[title], column, cells[title], unknown, tables.graphs, texts)
        used = np.concatenate([x for title, x in owners.items() if title != GRAPHS])
        if (empty := ~np.isin(owners[GRAPHS], used)).any():
            column = found.keys[GRAPHS][0]
            raise tables.graphs.fault(empty.argmax(), column, "no node is in it. Remove the row.")
    found.ids[GRAPHS], found.numbers[GRAPHS] = texts, owners.get(GRAPHS, np.arange(len(texts)))
    return owners


def _union(columns: Sequence[Coded]) -> np.ndarray:
    if all(each.texts is columns[0].texts for each in columns):
        return columns[0].texts
    return natural({text for each in columns for text in each.texts})


def _recoded(coded: Coded, texts: np.ndarray) -> np.ndarray:
    return coded.codes if coded.texts is texts else places_in(texts, coded.texts)[coded.codes]


def _unique(sheet: Sheet, column: str, coded: Coded, numbers: np.ndarray) -> np.ndarray:
    distinct, firsts, places = np.unique(numbers, return_index=True, return_inverse=True)
    if len(distinct) < len(numbers):
        row = (firsts[places] != np.arange(len(numbers))).argmax()
        raise sheet.fault(
            row,
            column,
            f"{coded.texts[coded.codes[row]]!r} is also the id of row "
            f"{sheet.rows[firsts[places[row]]]}. Keep one of them, or choose the ids with --id.",
        )
    return distinct


def _unknown(
    sheet: Sheet, column: str, coded: Coded, rows: np.ndarray, home: Sheet, known: np.ndarray
) -> InputError:
    def loosely(text: str) -> str:
        return key(text).removesuffix(".0").lstrip("0")

    text, count = coded.texts[coded.codes[rows.argmax()]], rows.sum()
    alike = next((each for each in known if loosely(each) == loosely(text) and each != text), None)
    return sheet.fault(
        rows.argmax(),
        column,
        f"{text!r} is not in {home.name}"
        + f", nor are the ids of {count - 1:,} more rows" * int(count > 1)
        + (f". That has {alike!r}; spell both alike." if alike else ". Add it, or remove the row.")
        + " --id and --ends choose other columns." * int(2 * count > len(rows)),
    )
