"""MoleculeNet's tables of SMILES (Wu et al. 2018), featurised once and kept in the cache."""

import contextlib
import csv
import hashlib
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from zoo.cache import cache_folder
from zoo.data import molecules
from zoo.data.catalogue import SOURCES
from zoo.data.dataset import Dataset
from zoo.data.members import opened
from zoo.data.ogb import as_numbers, read_ogb, write_ogb
from zoo.data.splits import scaffold_split

_FEATURES_VERSION = 2  # part of the cache key: increment it whenever the features change


def featurised(table: Path, columns: Sequence[str], written_order: bool = False) -> Path:
    """Return the cached archive of a table's molecules, and build it if it is missing or corrupt.

    Args:
        table: A CSV file.
        columns: The column of SMILES, then those of the targets.
        written_order: As in `molecules.featurise`.

    Returns:
        The path of an archive for `read_ogb`.
    """
    settings = (_FEATURES_VERSION, written_order, molecules.rdkit().__version__, columns)
    cache_key = hashlib.sha256(repr(settings).encode() + table.read_bytes()).hexdigest()[:16]
    path = cache_folder("molecules") / f"{table.stem}-{cache_key}.zip"
    checksum_path = path.with_suffix(".sha256")
    with contextlib.suppress(FileNotFoundError):
        if checksum_path.read_bytes() == _compute_checksum(path):
            return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory) / path.name
        convert(table, columns, temporary_path, written_order)
        checksum_path.write_bytes(_compute_checksum(temporary_path))
        temporary_path.replace(path)
    return path


def restore_written_order(dataset: Dataset) -> Dataset:
    """Give a named dataset the features that checkpoints of formats 1 to 4 were trained on.

    Args:
        dataset: A catalogue dataset whose reader is `smiles`.

    Returns:
        The dataset, with chiral tags that follow the order of the written SMILES.
    """
    from zoo.data.download import fetch  # here, since pooch is slow to import

    source = SOURCES[dataset.name]
    (table,) = fetch(source).values()
    with opened(featurised(table, source.columns, written_order=True)) as members:
        return dataset.replace(graph=read_ogb(dataset.name, members).graph)


def convert(table: Path, columns: Sequence[str], out: Path, written_order: bool = False) -> None:
    """Featurise a table. Unreadable SMILES are left out, as in OGB, and counted on stderr.

    Args:
        table: A CSV file.
        columns: The column of SMILES, then those of the targets.
        out: The path of the archive to write.
        written_order: As in `molecules.featurise`.
    """
    with table.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = [[row[column] for column in columns] for row in csv.DictReader(file)]
    labels, scaffolds = [], []

    def readable() -> Iterator[Any]:
        for smiles, *targets in tqdm(rows, table.name, leave=False, disable=None):
            if (molecule := molecules.parse(smiles)) is not None:
                labels.append(targets)
                scaffolds.append(molecules.scaffold(molecule))
                yield molecule

    tables = molecules.featurise(readable(), written_order)
    write_ogb(out, tables, as_numbers(labels), columns[1:], scaffold_split(scaffolds))
    if left_out := len(rows) - len(labels):
        print(f"{table.name}: left out {left_out} SMILES that RDKit cannot read", file=sys.stderr)


def _compute_checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()
