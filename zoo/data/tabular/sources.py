"""From a path or an object to the tables that it stands for."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.dataset import reading
from zoo.data.tabular import files, objects, text
from zoo.data.tabular.graph_files import SUFFIXES as GRAPH_FILES
from zoo.data.tabular.graph_files import read_graph_files
from zoo.data.tabular.roles import (
    EDGES,
    GRAPHS,
    NODES,
    PLAIN,
    SMILES_NAMES,
    Roles,
    Tables,
    apart,
    is_path,
    named_ends,
)
from zoo.data.tabular.sheet import Frame, Sheet, key, listed
from zoo.data.triple_files import header_places
from zoo.errors import InputError
from zoo.schema import Relation

_TEXT = (".csv", ".tsv", ".txt", ".tab", ".edges", ".edgelist", ".dat", ".smi")
_TABLES = (*_TEXT, *files.PARQUET)
_SPREADSHEETS = (".xlsx", ".xls", ".ods")


def holds_tables(path: Path, roles: Roles) -> bool:
    """As opposed to arrays, triples, or the files of a benchmark."""
    if path.is_dir():
        stems = map(key, _files_in(path, _TABLES))
        return (
            bool(_files_in(path, GRAPH_FILES)) or any(s == EDGES for s in stems) or _is_typed(path)
        )
    if (suffix := _suffix(path)) in (*files.PARQUET, *GRAPH_FILES, *_SPREADSHEETS):
        return True
    if suffix not in (*_TEXT, ""):
        return False
    if roles.given:
        return True
    if not suffix and path.suffix.lower() != ".gz":
        return False
    with reading(path):
        return not _are_triples(text.read_head(path), roles)


def tables_of(data: Any, roles: Roles) -> Tables:
    """A table of molecules has no edges, and stands as `graphs`."""
    if is_path(data) and (path := Path(data).expanduser()).is_dir():
        return _folder(path, roles)
    if is_path(data) and _suffix(path) in GRAPH_FILES:
        return _with_given(read_graph_files({_stem(path): path}), roles)
    if found := objects.tables_of(data, roles):
        return _with_given(found, roles)
    if isinstance(data, Mapping) and all(isinstance(relation, tuple) for relation in data):
        return _typed(roles.nodes or {}, data, roles)
    return _plain(data, roles.nodes, roles.graphs, roles)


def smiles_column(sheet: Sheet, roles: Roles) -> str | None:
    if roles.smiles:
        return sheet.require(roles.smiles, "which --smiles names")
    alike = [column for column in sheet.columns if "smiles" in key(column)]
    if roles.nodes is not None or roles.ends or named_ends(sheet.columns):
        return None
    if not (column := sheet.find(*SMILES_NAMES)) and len(alike) > 1:
        raise InputError(f"{sheet.name} has {listed(alike)}. Choose one with --smiles.")
    return column or next(iter(alike), None)


def _plain(edges: Any, nodes: Any, graphs: Any, roles: Roles) -> Tables:
    described = {} if nodes is None else {NODES: _sheet(nodes, NODES, roles)}
    sheet = _edge_sheet(edges, EDGES, roles, *described.values())
    if not described and smiles_column(sheet, roles):
        return Tables({}, {}, sheet)
    return Tables(
        described, {PLAIN: sheet}, None if graphs is None else _sheet(graphs, GRAPHS, roles)
    )


def _typed(nodes: Any, edges: Mapping[Any, Any], roles: Roles) -> Tables:
    if not isinstance(nodes, Mapping) or any(len(relation) != 3 for relation in edges):
        raise InputError("Give edges by (sender type, name, receiver type), and nodes by type.")
    described = {name: _sheet(nodes[name], name, roles) for name in sorted(nodes)}
    sheets = {}
    for relation in sorted(map(Relation._make, edges)):
        ends = (described[end] for end in relation[::2] if end in described)
        sheets[relation] = _edge_sheet(edges[relation], str(relation), roles, *ends)
    return Tables(described, sheets)


def _with_given(tables: Tables, roles: Roles) -> Tables:
    if roles.graphs is None:
        return tables
    return tables._replace(graphs=_sheet(roles.graphs, GRAPHS, roles))


def _folder(folder: Path, roles: Roles) -> Tables:
    if graphs := _files_in(folder, GRAPH_FILES):
        return _with_given(read_graph_files(graphs), roles)
    found = _files_in(folder, _TABLES)
    used: list[Any]
    if _is_typed(folder):
        relations = {relation: found[stem] for stem in found if (relation := _relation(stem))}
        types = {end for relation in relations for end in relation[::2]}
        nodes = {key(stem): path for stem, path in found.items() if key(stem) in types}
        tables, used = _typed(nodes, relations, roles), [*nodes.values(), *relations.values()]
    else:
        plain = {key(stem): path for stem, path in found.items()}
        used = [plain[EDGES], roles.nodes or plain.get(NODES), roles.graphs or plain.get(GRAPHS)]
        tables = _plain(used[0], used[1], used[2], roles)
    if others := [path.name for path in found.values() if path not in used]:
        [*tables.sheets.values()][-1].notes.append(f"not read, beside it: {listed(others)}")
    return tables


def _is_typed(folder: Path) -> bool:
    """Unlike `freebase-mtr-train.txt`, a relation's file names a type that has a table."""
    stems = _files_in(folder, _TABLES)
    relations = list(filter(None, map(_relation, stems)))
    ends = {end for relation in relations for end in relation[::2]}
    return bool(ends & {*map(key, stems)}) or bool(relations and "train" not in ends)


def _relation(stem: str) -> Relation | None:
    parts = stem.split("__") if "__" in stem else stem.split("-")
    return Relation(*map(key, parts)) if len(parts) == 3 and all(parts) else None


def _files_in(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if _suffix(path) in suffixes and found.setdefault(_stem(path), path) != path:
            raise InputError(f"{folder} holds {found[_stem(path)].name} and {path.name}. Move one.")
    return found


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _stem(path: Path) -> str:
    return Path(re.sub(r"(?i)\.gz$", "", path.name)).stem


def _checked(given: Any) -> Path:
    if not (path := Path(given).expanduser()).is_file():
        raise InputError(f"There is no file {path}.")
    if _suffix(path) in _SPREADSHEETS:
        raise InputError(f"{path} is a workbook. Save each of its sheets as a CSV file in UTF-8.")
    return path


def _sheet(given: Any, name: str, roles: Roles) -> Sheet:
    if is_path(given):
        return files.read_sheet(_checked(given), roles.expected)
    return Frame(name, objects.columns_of(given))


def _edge_sheet(given: Any, name: str, roles: Roles, *nodes: Sheet) -> Sheet:
    if isinstance(given, np.ndarray | list) and np.ndim(given) == 2:
        return Frame(name, {f"column {n}": x for n, x in enumerate(zip(*given, strict=True), 1)})
    if not is_path(given) or _suffix(path := _checked(given)) in files.PARQUET:
        return _sheet(given, name, roles)
    file = files.TextFile(path, roles.expected)
    return file.sheet(_has_header(file, roles, nodes))


def _has_header(file: files.TextFile, roles: Roles, nodes: tuple[Sheet, ...]) -> bool:
    names, keys = file.header.fields, {*map(key, file.header.fields)}
    given = {
        key(name) for each in (roles.ends, roles.target, roles.smiles) for name in apart(each or ())
    }
    if len(names) < 2 or keys & given or any("smiles" in name for name in keys):
        return True
    if text.is_number(names[0]) and text.is_number(names[1]):
        return False
    recurring = sum(map(file.recurs, names[:2]))
    if named_ends(names) or not all(names):
        return recurring < 2 and not text.is_number_in(file.header)
    if recurring or any(set(names[:2]) & set(_first_texts(sheet, roles)) for sheet in nodes):
        return False
    below = [row.fields for row in file.head.rows if row.number > file.header.number]
    for name, *cells in zip(names, *below, strict=False):
        if cells and all(map(text.is_number, cells)):
            return not text.is_number(name)
    if not nodes:
        raise InputError(
            f"{file.name}, row {file.header.number}: {listed(names, 3)} could be a header or an "
            f"edge. If it is a header, add --ends {names[0]},{names[1]}; if not, put the header "
            "source,target above it."
        )
    return True


def _first_texts(sheet: Sheet, roles: Roles) -> np.ndarray:
    return sheet.coded(sheet.find(roles.id or "id") or sheet.columns[0])[0].texts


def _are_triples(head: text.Head, roles: Roles) -> bool:
    """Three columns are an edge list only if their header, or numbers in the third, say so."""
    names = head.header(roles.expected).fields
    if header_places(names):
        return True
    if head.width != 3 or named_ends(names) or any("smiles" in key(name) for name in names):
        return False
    rows = [row.fields for row in head.rows[1:] if len(row.fields) == 3] or [names]
    first, second, third = (set(column) for column in zip(*rows, strict=False))
    if not all(map(text.is_number, third)):
        return True
    are_whole = all(map(str.isdecimal, first | second | third))
    return are_whole and len(second) < len(third) and len(first & second) <= len(first & third) > 0
