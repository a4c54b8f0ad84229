"""A dataset from a table with a molecule in each row."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

from zoo.data import molecules
from zoo.data.dataset import Dataset, check_size
from zoo.data.splits import scaffold_split
from zoo.data.stereochemistry import WRITTEN_ORDER, canonicalise_atom_order
from zoo.data.tabular.reader import Reader
from zoo.data.tabular.roles import GRAPHS
from zoo.data.tabular.sheet import listed
from zoo.data.tabular.sources import smiles_column
from zoo.errors import InputError

_SCAFFOLD = "scaffold"
_MOST_MOLECULES = 1_000_000


def molecule_dataset(name: str, reader: Reader, labelled: bool) -> Dataset:
    """Other columns are often other measurements, so only the chosen ones are features."""
    sheet, roles = reader.sheets[GRAPHS], reader.roles
    if len(sheet.rows) > _MOST_MOLECULES:
        raise InputError(f"{sheet.name} has more molecules than the limit, {_MOST_MOLECULES:,}.")
    keys = [sheet.require(roles.id, "which --id names")] if roles.id else [sheet.find("id") or ""]
    keys = [*filter(None, keys), column := str(smiles_column(sheet, roles))]
    reader.take(GRAPHS, keys)
    if labelled and not (target := reader.find_target([GRAPHS])):
        raise InputError(f"Say what to predict: --target one of {listed(reader.spare(GRAPHS))}.")
    by_scaffold = (
        labelled and (roles.split or "").lower() == _SCAFFOLD and not sheet.find(_SCAFFOLD)
    )
    [texts] = sheet.filled(column)
    order = np.argsort(texts.codes, kind="stable")
    kinds, bad = list[str](), list[int]()
    written_order = (reader.trained or {}).get(WRITTEN_ORDER, False)

    def parsed() -> Iterator[Any]:
        describe = molecules.scaffold if by_scaffold else molecules.rdkit().Chem.MolToSmiles
        for row in tqdm(order, sheet.name, leave=False, disable=None, file=sys.stderr):
            if (molecule := molecules.parse(texts.texts[texts.codes[row]])) is None:
                bad.append(row)
            elif not bad:
                molecule = molecule if written_order else canonicalise_atom_order(molecule)
                kinds.append(describe(molecule) if labelled else "")
                yield molecule

    tables = molecules.featurise(parsed(), written_order)
    if bad := sorted(bad):
        more = f" The same goes for rows {listed(sheet.rows[bad[1:]])}." * (len(bad) > 1)
        fault = f"RDKit cannot read {texts.texts[texts.codes[bad[0]]]!r}. Mend or remove the row."
        raise sheet.fault(bad[0], column, fault + more)
    graph = tables.graph()
    dataset = Dataset(name, graph, np.full(len(order), -1), (), (), level="graph")
    train = None
    if labelled and target:
        distinct, groups = np.unique(np.array(kinds, object), return_inverse=True)
        parts = _scaffold_parts(kinds, order) if by_scaffold else reader.parts(GRAPHS)
        labels, split = reader.labelled(target, order, parts, groups, "by scaffold" * by_scaffold)
        dataset, train = dataset.with_labels(*labels, split), order[split.train]
        if (repeats := len(order) - len(distinct)) and parts is None:
            reader.notes[GRAPHS].append(f"{repeats:,} repeated molecules; each is in one part")
    extra = reader.encode(GRAPHS, train, only_chosen=True)[order]
    if extra.size:
        check_size(4 * len(graph.nodes) * (graph.nodes.shape[1] + extra.shape[1]))
        graph = graph._replace(nodes=np.hstack([graph.nodes, extra.repeat(graph.n_node, 0)]))
    if reader.trained is None:
        unused = [c for c in reader.spare(GRAPHS) if c not in reader.spare(GRAPHS, True)]
        reader.take(GRAPHS, unused, "left out, unless named in --numbers or --categories")
    counts = f"{len(graph.nodes):,} atoms and {len(graph.senders) // 2:,} bonds"
    heading = f"{sheet.name}: {len(order):,} molecules in {column!r}, with {counts}"
    names = {key: (own := sheet.coded(key)[0]).spread(own.texts, "") for key in keys}
    reader.closing.insert(0, "task: graph")
    tabular = reader.finish({GRAPHS: heading}, True, rows=np.argsort(order), keys=names, ids={})
    if written_order:  # a fine-tuned checkpoint inherits it
        tabular = tabular._replace(encoding=tabular.encoding | {WRITTEN_ORDER: True})
    return dataset.replace(graph=graph, features=molecules.FEATURES, tabular=tabular)


def _scaffold_parts(scaffolds: list[str], order: np.ndarray) -> np.ndarray:
    parts = np.zeros(len(order), int)
    for part, numbers in enumerate(scaffold_split(scaffolds)):
        parts[order[numbers]] = part
    return parts
