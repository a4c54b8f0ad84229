"""Molecules in the Open Graph Benchmark's layout, which also stores those featurised here."""

import csv
import gzip
import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data.dataset import Dataset, Split, Target, check_disjoint
from zoo.data.members import Members
from zoo.data.molecules import FEATURES, Molecules
from zoo.errors import InputError

_TABLES = [
    f"raw/{n}.csv.gz" for n in ("node-feat", "edge-feat", "edge", "num-node-list", "num-edge-list")
]
_PARTS = [f"split/scaffold/{part}.csv.gz" for part in ("train", "valid", "test")]
_LABELS, _NAMES = "raw/graph-label.csv.gz", "mapping/mol.csv.gz"
MARK = _TABLES[3]


def read_ogb(name: str, members: Members) -> Dataset:
    n_atoms = members.table(_TABLES[3], columns=1)[:, 0]
    n_bonds = members.table(_TABLES[4], len(n_atoms), 1)[:, 0]
    atoms = members.table(_TABLES[0], n_atoms.sum())
    bonds = members.table(_TABLES[1], n_bonds.sum())
    molecules = Molecules(atoms, bonds, members.table(_TABLES[2], len(bonds), 2), n_atoms, n_bonds)
    labels = as_numbers([line.split(",") for line in members.text(_LABELS).splitlines()])
    if len(labels) != len(n_atoms) or np.isinf(labels).any():
        raise InputError(f"{_LABELS} must hold finite labels for each of {len(n_atoms)} molecules")
    split = Split(*(members.table(part, columns=1)[:, 0].astype(np.int32) for part in _PARTS))
    if not all(len(part) and 0 <= part.min() <= part.max() < len(labels) for part in split):
        raise InputError(f"Each part of its split must hold numbers from 0 to {len(labels) - 1}")
    check_disjoint(0, split, "Graph")
    names = next(csv.reader(io.StringIO(members.text(_NAMES))), [])[: labels.shape[1]]
    if len(names) < labels.shape[1]:
        raise InputError(f"The header of {_NAMES} must name all {labels.shape[1]} targets")
    target: Target = "flags" if np.isin(labels[~np.isnan(labels)], (0, 1)).all() else "numbers"
    graph = molecules.graph()
    return Dataset(name, graph, labels, tuple(names), (split,), None, "graph", target, FEATURES)


def write_ogb(
    path: Path, molecules: Molecules, labels: np.ndarray, names: Sequence[str], split: Split
) -> None:
    """The same bytes each time."""
    tables = zip([*_TABLES, *_PARTS, _LABELS], [*molecules, *split, labels], strict=True)
    with zipfile.ZipFile(path, "w") as archive:
        for file, table in (*tables, (_NAMES, np.array([names]))):
            text = io.StringIO()
            rows = table.reshape(len(table), -1).astype(str)
            csv.writer(text, lineterminator="\n").writerows(rows.tolist())
            archive.writestr(
                zipfile.ZipInfo(file), gzip.compress(text.getvalue().encode(), 6, mtime=0)
            )


def as_numbers(rows: Sequence[Sequence[str]]) -> np.ndarray:
    """NaN for an empty field."""
    return np.array(
        [[float(field.strip('" ') or "nan") for field in row] for row in rows], np.float32
    )
