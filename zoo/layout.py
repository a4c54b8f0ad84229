"""What a checkpoint keeps of a typed graph, so that it can check the graphs that it is given."""

from typing import Any, NamedTuple, Self

import numpy as np
from jraph import GraphsTuple

from zoo.data.dataset import Dataset
from zoo.errors import InputError
from zoo.ops import TypedFeatures
from zoo.schema import schema_of


class Layout(NamedTuple):
    """All empty for a graph without types."""

    tables: tuple[tuple[str, int, int], ...] = ()  # each type, with its nodes and its features
    relations: tuple[tuple[str, ...], ...] = ()
    types: tuple[str, ...] = ()  # these three as in `Dataset`
    relation: str | None = None
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        nodes = dataset.graph.nodes
        if not isinstance(nodes, TypedFeatures):
            return cls()
        tables = tuple((name, len(nodes[name]), nodes[name].shape[1]) for name in nodes.types)
        return cls(
            tables, _relations(dataset.graph), dataset.types, dataset.relation, dataset.names
        )

    @classmethod
    def from_lists(cls, lists: dict[str, Any]) -> Self:
        return cls(**{key: _as_tuples(value) for key, value in lists.items()})

    def fitted(self, graph: GraphsTuple) -> GraphsTuple:
        """The graph, without the features of any type that was trained without them."""
        nodes, types = graph.nodes, tuple(name for name, _, _ in self.tables)
        if not isinstance(nodes, TypedFeatures) or nodes.types != types:
            raise InputError(f"The model takes a typed graph of {', '.join(types)}, in that order.")
        if self.relations and _relations(graph) != self.relations:
            wanted = ", ".join(map("-".join, self.relations[:12]))
            raise InputError(
                f"The model takes {len(self.relations)} relations, in the order: {wanted}."
            )
        for name, count, width in self.tables:
            if (found := nodes[name].shape)[bool(width)] != (width or count):
                wanted = (
                    f"{width} features for each" if width else f"the same {count} nodes of type"
                )
                raise InputError(f"The model takes {wanted} {name}; these have shape {found}.")
        tables = (
            nodes[n] if width else np.zeros((count, 0), np.float32)
            for n, count, width in self.tables
        )
        return graph._replace(nodes=TypedFeatures(tuple(tables), types))


def _relations(graph: GraphsTuple) -> tuple[tuple[str, ...], ...]:
    schema = schema_of(graph)
    return tuple(map(tuple, schema.relations)) if schema else ()


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
