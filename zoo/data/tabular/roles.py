"""The tables of a graph, and what the user says of their columns."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from zoo.data.tabular.sheet import Sheet, key, listed
from zoo.errors import InputError, match_name
from zoo.schema import Relation

NODES, EDGES, GRAPHS = "nodes", "edges", "graphs"
PLAIN = Relation(NODES, EDGES, NODES)
END_NAMES = (
    ("source", "target"),
    ("src", "dst"),
    ("from", "to"),
    ("sender", "receiver"),
    ("source", "destination"),
    ("src", "dest"),
    ("src", "tgt"),
    ("origin", "destination"),
    ("node1", "node2"),
    ("node_1", "node_2"),
    ("id1", "id2"),
    ("id_1", "id_2"),
    ("u", "v"),
)
ID_NAMES, GRAPH_NAMES = ("id", "node_id", "node"), ("graph", "graph_id")
SMILES_NAMES = ("smiles", "canonical_smiles", "isomeric_smiles", "smi")

Names = str | Sequence[str]  # a list, or comma-separated


@dataclasses.dataclass(frozen=True, kw_only=True)
class Roles:
    """The options of `load_dataset` for tables."""

    nodes: Any = None  # a table with a row per node; for a typed graph, one for each type
    graphs: Any = None  # a table with a row per graph
    id: str | None = None
    ends: Names = ()
    smiles: str | None = None
    target: Names = ()
    split: str | None = None
    ignore: Names = ()
    numbers: Names = ()
    categories: Names = ()
    directed: bool = False

    @property
    def given(self) -> list[str]:
        tables = {NODES: self.nodes is not None, GRAPHS: self.graphs is not None}
        return [name for name, value in (vars(self) | tables).items() if value]

    @property
    def expected(self) -> list[str]:
        """Names by which a header is known."""
        given = (self.id, self.ends, self.smiles, self.target, self.split)
        usual = (*ID_NAMES, *SMILES_NAMES, *(pair[0] for pair in END_NAMES[:-1]))
        return [*usual, *(name for names in given for name in apart(names or ()))]

    def to_lists(self) -> dict[str, Any]:
        """Of a table only its path is kept, if it has one."""
        paths = {
            name: str(Path(table).expanduser().resolve()) if is_path(table) else None
            for name, table in ((NODES, self.nodes), (GRAPHS, self.graphs))
        }
        return {name: value for name, value in (vars(self) | paths).items() if value}


class Tables(NamedTuple):
    """A plain graph has the one type `NODES` and the one relation `PLAIN`."""

    nodes: Mapping[str, Sheet]  # a type may have none
    edges: Mapping[Relation, Sheet]
    graphs: Sheet | None = None
    has_positional_ids: bool = False  # the source has no ids, so row indices stand in for them

    @property
    def is_typed(self) -> bool:
        return PLAIN not in self.edges

    @property
    def types(self) -> list[str]:
        return sorted({*self.nodes, *(end for relation in self.edges for end in relation[::2])})

    @property
    def sheets(self) -> dict[str, Sheet]:
        edges = {title_of(relation): sheet for relation, sheet in self.edges.items()}
        return {**self.nodes, **edges} | ({GRAPHS: self.graphs} if self.graphs else {})

    def locate(self, names: Names, option: str, strict: bool = True) -> list[tuple[str, str]]:
        """Each table and column that these names mean. TABLE.COLUMN means only that table's."""
        if isinstance(names, str) and (whole := self._holding(names)):
            return whole
        found = []
        for name in apart(names):
            found += (own := self._holding(name))
            if strict and not own:
                each = (
                    f"{sheet.name} has {listed(sheet.columns)}" for sheet in self.sheets.values()
                )
                raise InputError(f"There is no column {name!r} for {option}: {'; '.join(each)}.")
        return found

    def _holding(self, name: str) -> list[tuple[str, str]]:
        prefix, _, rest = name.partition(".")
        found = []
        for title, sheet in self.sheets.items():
            is_named = key(prefix) in map(key, (title, *title.split("-")[1:2]))
            if column := sheet.find(name, *[rest] * is_named):
                found.append((title, column))
        return found


def roles_of(options: Mapping[str, Any]) -> Roles:
    """An option that is None is not given."""
    known = [field.name for field in dataclasses.fields(Roles)]
    given = {match_name(name, known, "option"): value for name, value in options.items()}
    return Roles(**{name: value for name, value in given.items() if value is not None})


def title_of(relation: Relation) -> str:
    return EDGES if relation == PLAIN else str(relation)


def apart(names: Names) -> list[str]:
    names = names.split(",") if isinstance(names, str) else names
    return [str(name).strip() for name in names if str(name).strip()]


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def named_ends(columns: Sequence[str]) -> list[str]:
    """The two that are named as an edge's ends usually are; or none."""
    for ending in ("", "id", "node", "nodeid"):
        by_word = {key(column).replace("_", ""): column for column in columns}
        for pair in END_NAMES:
            if all(ends := [by_word.get(end.replace("_", "") + ending, "") for end in pair]):
                return ends
    return []
