"""Some rows of a table of features, which may lie on disk."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from jraph import GraphsTuple

from zoo import ops
from zoo.data.feeding import aligned_empty
from zoo.hops import Hops


@dataclasses.dataclass(frozen=True)
class LazyTable:
    """Rows that are computed when they are asked for."""

    shape: tuple[int, ...]
    rows: Callable[[np.ndarray], np.ndarray]


def take_features(features: Any, numbers: np.ndarray, hops: Hops) -> Any:
    """The features of a sample's nodes, as floats. Padding, numbered -1, gets zeros."""

    def take(table: Any, rows: Any) -> Any:
        return take_rows(table, rows) if table.shape[1:] != (0,) else ops.Selected(table, rows)

    return None if features is None else _by_table(take, features, numbers, hops)


def with_features(graph: GraphsTuple, context: ops.Context, features: Any) -> GraphsTuple:
    """Under `jit`: a sample without features, given those of the whole graph on the device."""
    return graph._replace(nodes=_by_table(ops.Selected, features, context.numbers, graph.globals))


def _by_table(take: Callable, features: Any, numbers: Any, hops: Hops) -> Any:
    if not isinstance(features, ops.TypedFeatures):
        return take(features, numbers)
    firsts = np.cumsum([0, *(table.shape[0] for table in features.tables)])[:-1].tolist()
    blocks = itertools.pairwise(np.append(0, np.cumsum(hops.nodes)).tolist())
    each = zip(itertools.cycle(zip(features.tables, firsts, strict=True)), blocks, strict=False)
    tables = tuple(take(table, numbers[start:end] - first) for (table, first), (start, end) in each)
    return ops.TypedFeatures(tables, features.types * len(hops.nodes))


def take_rows(table: Any, rows: np.ndarray) -> np.ndarray:
    """Zeros for a negative number."""
    if isinstance(table, LazyTable):
        return table.rows(rows)
    taken = aligned_empty((len(rows), *table.shape[1:]), np.promote_types(table.dtype, np.float32))
    if table.flags.c_contiguous and table.dtype == taken.dtype:
        table.take(rows, 0, taken, "clip")
    else:  # `take` would first copy all of the table
        taken[:] = table[rows.clip(0)]
    taken[rows < 0] = 0
    return taken
