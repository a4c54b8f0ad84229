"""A dataset from tables of nodes and edges."""

from collections.abc import Iterator, Mapping

import numpy as np
from jraph import GraphsTuple

from zoo.data.dataset import Dataset
from zoo.data.keys import pair_keys
from zoo.data.links import are_among, link_dataset, message_graph
from zoo.data.tabular.leakage import check_groups_not_separated, join_labels
from zoo.data.tabular.numbering import number
from zoo.data.tabular.reader import Reader
from zoo.data.tabular.roles import EDGES, GRAPH_NAMES, GRAPHS, NODES, PLAIN, title_of
from zoo.data.tabular.structure import CONSTANT, STRUCTURE, degree_profiles, merged_edges
from zoo.data.typed import typed_graph
from zoo.errors import InputError
from zoo.ops import TypedFeatures
from zoo.schema import Relation, nodes_of

Rows = Mapping[str, np.ndarray]  # of each table that has training rows


class GraphBuilder:
    """First the bare graph, then labels and a split on it, and last the features."""

    def __init__(self, name: str, reader: Reader) -> None:
        self._name, self._reader, tables = name, reader, reader.tables
        self._tables, self._directed = tables, reader.roles.directed
        owned = not tables.is_typed and all(s.find(*GRAPH_NAMES) for s in tables.sheets.values())
        self._several = bool(tables.graphs or owned or (reader.trained or {}).get("several"))
        self._ids, self._numbers, self._keys, self._owners = number(
            tables, reader.roles, self._several
        )
        for title, columns in self._keys.items():
            reader.take(title, columns)
        if NODES in tables.nodes and not self._several:
            reader.remember(id=self._keys[NODES][0])
        self._relations = {title_of(relation): relation for relation in tables.edges}
        self._graph = self._bare_graph()

    def for_training(self, task: str | None, relation: str | None) -> Dataset:
        among = {"node": self._tables.nodes, "edge": self._relations, "graph": [GRAPHS]}
        target = self._reader.find_target(list(among.get(task or "", ())))
        level = next((level for level in among if target and target[0] in among[level]), "link")
        if task not in (None, level):
            held = f"the target has a value per {level}" if target else "no --target is given"
            raise InputError(f"The task is {task}, but {held}.")
        if not target:
            return self._links(self._relation(relation))
        title = target[0]
        dataset, order = self._unlabelled(level, title), self._order(title)
        groups = self._pair_keys(title, order, unordered=True) if level == "edge" else None
        labels, split = self._reader.labelled(target, order, self._reader.parts(title), groups)
        if level != "graph" and labels.values.shape[1:] > (1,):
            self._check_several_targets(level, labels.target, labels.values[labels.known])
        for table_name, label_indices, rows in self._list_related_rows(title, order):
            if self._reader.spare(table_name):
                self._reader.add_leakage_check(
                    table_name, *join_labels(labels, label_indices, rows)
                )
        dataset = dataset.with_labels(*labels, split)
        return self._with_features(dataset, title, self._training_rows(title, order[split.train]))

    def for_prediction(self, level: str, types: tuple[str, ...], relation: str | None) -> Dataset:
        """Every row is predicted for, and no label is read."""
        title = {"node": (*types, NODES)[0], "graph": GRAPHS}.get(level) or relation or EDGES
        if title not in (*self._ids, *self._relations):
            raise InputError(f"The model predicts for {title}, and {self._name} has none.")
        return self._with_features(self._unlabelled(level, title), title, {})

    def _bare_graph(self) -> GraphsTuple:
        if self._tables.is_typed:
            counts = {name: len(self._ids[name]) for name in self._tables.types}
            edges = {relation: self._numbers[t] for t, relation in self._relations.items()}
            return typed_graph(counts, edges, reverse=not self._directed)  # type: ignore[arg-type]
        count = len(self._ids[NODES])
        senders, receivers, _ = merged_edges(self._numbers[EDGES], count, self._directed)
        sizes = np.array([[count], [len(senders)]], np.int32)
        return GraphsTuple(np.zeros((count, 0), np.float32), None, receivers, senders, None, *sizes)

    def _relation(self, text: str | None) -> Relation:
        if self._tables.is_typed and text:
            if (relation := self._graph.globals.find(text)) in self._tables.edges:
                return relation
        elif len(self._relations) == 1 and not text:
            return next(iter(self._tables.edges))
        choices = f"--relation one of {', '.join(self._relations)}"
        wanted = choices if self._tables.is_typed else "no --relation"
        raise InputError(f"To predict links, give {wanted}. For anything else, give a --target.")

    def _order(self, title: str) -> np.ndarray:
        """The table's row for each node, graph or pair."""
        is_pairs = title in self._relations
        keys = self._pair_keys(title, slice(None)) if is_pairs else self._numbers[title]
        return np.argsort(keys, kind="stable")

    def _pair_keys(
        self, title: str, rows: np.ndarray | slice, unordered: bool = False
    ) -> np.ndarray:
        sender, _, receiver = self._relations[title]
        return pair_keys(self._numbers[title][rows], unordered and sender == receiver)

    def _unlabelled(self, level: str, title: str) -> Dataset:
        graph, is_typed = self._graph, self._tables.is_typed
        dataset = Dataset(self._name, graph, np.zeros(0), (), ()).replace(level=level)
        if level == "graph" and self._owners is not None:
            owners, count = (self._owners, self._owners[graph.receivers]), len(self._ids[GRAPHS])
            n_node, n_edge = (np.bincount(x, minlength=count).astype(np.int32) for x in owners)
            return dataset.replace(graph=graph._replace(n_node=n_node, n_edge=n_edge))
        if level == "node":
            return dataset.replace(types=(title,) * is_typed)
        if level == "edge":
            pairs = self._numbers[title][self._order(title)]
            dataset = dataset.replace(name=f"{self._name}-edge", pairs=pairs)
        return (
            dataset.replace(types=self._relations[title][::2], relation=title)
            if is_typed
            else dataset
        )

    def _links(self, relation: Relation) -> Dataset:
        title, reader = title_of(relation), self._reader
        ends, parts = self._numbers[title], reader.parts(title)
        if parts is not None:
            rows = np.arange(len(ends))
            groups = self._pair_keys(title, rows, unordered=True)
            check_groups_not_separated(reader.sheets[title], rows, groups, parts, "two nodes")
        held = None if parts is None else (ends[parts == 1], ends[parts == 2])
        whole = Dataset(self._name, self._graph, np.zeros(0), (), ())
        dataset = link_dataset(whole, title if relation != PLAIN else None, 1, held)
        [split] = dataset.splits
        sizes = [int(dataset.labels[part].sum()) for part in split]
        reader.describe_split(sizes, "as given" if held else "drawn with a fixed seed")
        dataset = dataset.replace(source=None)
        if not (self._tables.nodes or reader.spare(title)):
            return self._with_features(dataset, title, {})
        mixed = relation.sender != relation.receiver
        trains = ~are_among(ends, dataset.pairs[np.concatenate(split[1:])], unordered=not mixed)
        trains &= mixed | (ends[:, 0] != ends[:, 1])
        return self._with_features(
            dataset, title, self._training_rows(title, np.flatnonzero(trains))
        )

    def _training_rows(self, title: str, rows: np.ndarray) -> Rows:
        """From those of the labelled table: the nodes of its edges; the contents of its graphs."""
        found, numbers = {title: rows}, self._numbers
        if title in self._relations:
            sender, _, receiver = self._relations[title]
            ends = numbers[title][rows]
            for name in {sender, receiver} & self._tables.nodes.keys():
                touched = np.zeros(len(self._ids[name]), bool)
                touched[ends[:, [sender == name, receiver == name]]] = True
                found[name] = self._order(name)[touched]
        elif title == GRAPHS and self._owners is not None:
            inside = np.isin(self._owners, numbers[GRAPHS][rows])
            found[EDGES] = np.flatnonzero(inside[numbers[EDGES][:, 0]])
            found |= {NODES: self._order(NODES)[inside]} if self._tables.nodes else {}
        return found

    def _list_related_rows(
        self, title: str, order: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Yield each other table that a join could copy the target to, label indices and rows."""
        if title in self._relations:
            for side, name in enumerate(self._relations[title][::2]):
                if name in self._tables.nodes:
                    nodes = self._numbers[title][order, side]
                    yield name, np.arange(len(order)), self._order(name)[nodes]
            if self._tables.graphs and self._owners is not None:
                graphs = self._owners[self._numbers[title][order, 0]]
                yield GRAPHS, np.arange(len(order)), self._order(GRAPHS)[graphs]
        elif not self._tables.is_typed:
            endpoints = self._numbers[EDGES]
            edge_rows = np.arange(len(endpoints))
            if title == GRAPHS and self._owners is not None:
                yield EDGES, self._owners[endpoints[:, 0]], edge_rows
                if self._tables.nodes:
                    yield NODES, self._owners, self._order(NODES)
            else:
                yield from ((EDGES, nodes, edge_rows) for nodes in endpoints.T)
                if self._tables.graphs:
                    yield GRAPHS, np.arange(len(order)), self._order(GRAPHS)[self._owners]

    def _check_several_targets(self, level: str, target: str, labels: np.ndarray) -> None:
        if target == "flags" and (level == "edge" or np.isnan(labels).any()):
            raise InputError(
                "Several yes-or-no targets are for graphs, or for nodes that have all or none of "
                "them. Train on one at a time."
            )

    def _with_features(self, dataset: Dataset, title: str, train: Rows) -> Dataset:
        reader, graph = self._reader, dataset.graph
        for lacking in {NODES, GRAPHS, *self._tables.types} - reader.sheets.keys():
            if features := reader.trained_features(lacking):
                cure = f"Give --{lacking}" if lacking in (NODES, GRAPHS) else "Add its table"
                raise InputError(
                    f"The model reads {features[0].column!r} of the {lacking}. {cure}."
                )
        tables = {name: self._own_features(name, train) for name in self._tables.types}
        if bare := [name for name, table in tables.items() if not table.shape[1]]:
            profiles = degree_profiles(
                message_graph(dataset, *dataset.splits) if dataset.splits else graph
            )
            tables |= {n: self._made_features(n, profiles[nodes_of(graph, n)]) for n in bare}
        if self._tables.graphs and self._owners is not None:
            shared = reader.encode(GRAPHS, train.get(GRAPHS))[self._order(GRAPHS)]
            tables[NODES] = np.hstack([tables[NODES], shared[self._owners]])
        for each in self._relations:
            if self._tables.is_typed and (dataset.level, each) != ("edge", title):
                reader.take(each, reader.spare(each), "left out, as typed edges carry no features")
            elif (edges := reader.encode(each, train.get(each))).shape[1]:
                if dataset.level == "edge":
                    dataset = dataset.replace(pair_features=edges[self._order(each)])
                else:
                    reader.notes[each].append("of the models, gine and mpnn read these features")
                if each == EDGES:
                    ends = (self._numbers[EDGES], len(tables[NODES]), self._directed)
                    graph = graph._replace(edges=merged_edges(*ends, edges)[2])
        typed = TypedFeatures(tuple(tables.values()), tuple(tables))
        graph = graph._replace(nodes=typed if self._tables.is_typed else tables[NODES])
        reader.closing.insert(0, f"task: {dataset.level}" + f", on {title}" * self._tables.is_typed)
        listing = self._listing(title, dataset.level)
        listing |= {"ids": self._ids, "graph_indices": self._owners}
        tabular = reader.finish(self._headings(), self._several, **listing)
        degree_types = tuple(name for name in bare if reader.features[name][0].kind == "structure")
        return dataset.replace(graph=graph, tabular=tabular, degree_types=degree_types)

    def _own_features(self, name: str, train: Rows) -> np.ndarray:
        if name not in self._tables.nodes:
            return np.zeros((len(self._ids[name]), 0))
        return self._reader.encode(name, train.get(name))[self._order(name)]

    def _made_features(self, name: str, profiles: np.ndarray) -> np.ndarray:
        reader = self._reader
        if reader.trained is not None and "features" not in reader.trained:
            raise InputError("The model was trained on arrays, so no column names its features.")
        [feature] = reader.features[name] = reader.trained_features(name, True) or [STRUCTURE]
        if feature.kind == CONSTANT.kind:
            return np.ones((len(profiles), 1), np.float32)
        reader.notes.setdefault(name, []).append("no features, so the nodes' degrees are used")
        return profiles

    def _listing(self, title: str, level: str) -> dict:
        """The rows that get predictions, in the user's order, with the columns that name them."""
        if level == "link":
            return {"rows": np.zeros(0, int), "keys": {}}
        if level == "edge":
            ends = zip(
                self._keys[title], self._relations[title][::2], self._numbers[title].T, strict=False
            )
            keys, nodes = {c: self._ids[name][x] for c, name, x in ends}, self._numbers[title][:, 0]
            rows = np.argsort(self._order(title))
        else:
            nodes = rows = self._numbers.get(title, np.arange(len(self._ids[title])))
            usual = "graph" if level == "graph" else "id"
            keys = {self._keys.get(title, [usual])[0]: self._ids[title][rows]}
        if self._owners is not None and level != "graph":
            keys = {"graph": self._ids[GRAPHS][self._owners[nodes]]} | keys
        return {"rows": rows, "keys": keys}

    def _headings(self) -> dict[str, str]:
        sheets, graph, found = self._reader.sheets, self._graph, {}
        for name in (*[GRAPHS] * self._several, *self._tables.types):
            what = f"{len(self._ids[name]):,} {name if name == GRAPHS else NODES}"
            by = f"by {self._keys[name][0]!r}" if name in sheets else "named by the edges"
            found[name] = f"{sheets[name].name if name in sheets else name}: {what}, {by}"
        way = "directed" if self._directed else "read as undirected"
        for place, title in enumerate(self._relations):
            ends, (sender, receiver, *_) = self._numbers[title], self._keys[title]
            if self._tables.is_typed:
                loops, count = 0, int((graph.edges == place).sum())
            else:
                loops = int((ends[:, 0] == ends[:, 1]).sum())
                count = len(graph.senders) // (2 - self._directed)
            found[title] = (
                f"{sheets[title].name}: {count:,} edges from {sender!r} to {receiver!r}, {way}; "
                f"{len(ends) - loops - count:,} repeats merged"
                + f", {loops:,} self-loops left out"
                * bool(loops)
            )
        return found
