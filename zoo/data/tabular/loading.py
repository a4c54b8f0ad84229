"""Tables to train on, and tables as a trained model reads them."""

import dataclasses
from typing import Any

from zoo.data.dataset import Dataset
from zoo.data.tabular import objects
from zoo.data.tabular.build import GraphBuilder
from zoo.data.tabular.reader import Encoding, Reader
from zoo.data.tabular.roles import GRAPHS, PLAIN, Roles, Tables
from zoo.data.tabular.smiles import molecule_dataset
from zoo.data.tabular.sources import tables_of
from zoo.data.triple_files import header_places
from zoo.data.triples import triple_dataset
from zoo.errors import InputError


def for_training(
    name: str,
    data: Any,
    roles: Roles,
    task: str | None,
    relation: str | None,
    trained: Encoding | None = None,
) -> Dataset:
    tables = tables_of(data, roles)
    if triples := _as_triples(name, tables, roles):
        return triples
    if objects.is_pyg(data) and not roles.target and tables.locate(objects.LABEL, "", False):
        role = "ignore" if task == "link" else "target"
        roles = dataclasses.replace(roles, **dict[str, Any]({role: objects.LABEL}))
    reader = Reader(tables, roles, trained)
    if tables.edges:
        dataset = GraphBuilder(name, reader).for_training(task, relation)
    else:
        dataset = molecule_dataset(name, reader, labelled=True)
    if dataset.tabular and tables.has_positional_ids:
        dataset = dataset.replace(tabular=dataset.tabular._replace(has_positional_ids=True))
    return dataset.replace(has_random_split=dataset.has_random_split or reader.has_random_split)


def for_prediction(name: str, data: Any, roles: Roles, trained: Encoding, *task: Any) -> Dataset:
    """`task` is the model's level, types and relation."""
    reader = Reader(tables_of(data, roles), roles, trained)
    if reader.tables.edges:
        return GraphBuilder(name, reader).for_prediction(*task)
    if task[0] != "graph":
        raise InputError(f"{name} holds molecules, and the model predicts for each {task[0]}.")
    return molecule_dataset(name, reader, labelled=False)


def _as_triples(name: str, tables: Tables, roles: Roles) -> Dataset | None:
    sheet = tables.edges.get(PLAIN)
    if not sheet or tables.nodes or roles.target or not (places := header_places(sheet.columns)):
        return None
    if roles.ends or GRAPHS in tables.sheets:
        return None
    cells = (sheet.filled(sheet.columns[place])[0] for place in places)
    return triple_dataset(
        name, [list(zip(*(each.texts[each.codes] for each in cells), strict=True))]
    )
