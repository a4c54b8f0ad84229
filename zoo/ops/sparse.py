"""Input features that are not one array: bags of words, a table for each type, or a selection."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int
from jraph import GraphsTuple

from zoo.ops.adjacency import Adjacency, count_nodes, count_receivers
from zoo.ops.aggregate import aggregate
from zoo.ops.primitive import concatenate
from zoo.ops.shapes import check_shapes

# With a larger share of non-zeros, or fewer columns, dense dropout and products are faster.
_DENSEST, _NARROWEST = 0.15, 32
# XLA vectorises a flat loop only if it divides evenly among threads, so entries are padded.
_EVEN_SHARES = 1680


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseFeatures:
    """A nodes × features matrix by its non-zeros, which every model takes as `graph.nodes`.

    Each entry is an edge from its column to its row, so `x @ kernel` is a sum over neighbours.
    """

    values: Float[Array, " entry"]
    entries: Adjacency

    @property
    def shape(self) -> tuple[int, int]:
        return self.entries.n_receivers, self.entries.n_senders

    @property
    def dtype(self) -> jnp.dtype:
        return self.values.dtype

    def __matmul__(self, kernel: Float[Array, "feature out"]) -> Float[Array, "node out"]:
        kernel = kernel.astype(jnp.result_type(kernel, self.values))
        return aggregate(self.entries, kernel, "sum", self.values)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Selected:
    """Some rows of a table on the device, not copied out until they have to be.

    The table is dense, is `SparseFeatures`, or has no columns and stands for the identity.
    """

    table: Any
    places: Int[Array, " node"]  # negative for a row of zeros
    dtype: Any = dataclasses.field(default=jnp.dtype("f4"), metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.places), self.table.shape[1] or self.table.shape[0]

    @property
    def is_dense(self) -> bool:
        return not isinstance(self.table, SparseFeatures) and bool(self.table.shape[1])

    def rows_of(self, x: Float[Array, "row feature"]) -> Float[Array, "node feature"]:
        count = len(self.places)
        return aggregate(Adjacency.build(self.places, jnp.arange(count), len(x), count), x)

    def __matmul__(self, kernel: Float[Array, "feature out"]) -> Float[Array, "node out"]:
        if self.is_dense:
            return dense(self) @ kernel
        whole = self.table @ kernel if self.table.shape[1] else kernel
        return self.rows_of(whole).astype(jnp.result_type(self.dtype, kernel))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TypedFeatures:
    """A table for each type of node, which every model takes as `graph.nodes`.

    It acts as the block-diagonal matrix of the tables, so a linear map treats each type in its
    own way. A table without columns stands for the identity: its nodes get an embedding each.
    In a sampled graph a type has a table at each hop, and they share their columns.
    """

    tables: tuple[Any, ...]
    types: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    @property
    def widths(self) -> list[int]:
        """Of each type."""
        return [t.shape[1] or t.shape[0] for t in self._by_type(self.tables).values()]

    @property
    def shape(self) -> tuple[int, int]:
        return sum(table.shape[0] for table in self.tables), sum(self.widths)

    @property
    def dtype(self) -> jnp.dtype:
        return jnp.result_type(*(table.dtype for table in self.tables))

    def __getitem__(self, node_type: str) -> Any:
        return self._by_type(self.tables)[node_type]

    def map(self, function: Callable[..., Any], *others: Sequence[Any]) -> "TypedFeatures":
        """With `function(table, *others)` in place of each table that has columns."""
        rows = zip(self.tables, *others, strict=True)
        tables = (function(table, *own) if table.shape[1] else table for table, *own in rows)
        return TypedFeatures(tuple(tables), self.types)

    def __matmul__(self, kernel: Float[Array, "feature out"]) -> Float[Array, "node out"]:
        kernels = self._each_table(jnp.split(kernel, np.cumsum(self.widths)[:-1]))
        parts = zip(self.tables, kernels, strict=True)
        products = [table @ own if table.shape[1] else own for table, own in parts]
        return products[0] if len(products) == 1 else concatenate(products, 0)

    def _by_type(self, values: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.types, values, strict=True))

    def _each_table(self, of_each_type: Sequence[Any]) -> list[Any]:
        return list(of_each_type) * (len(self.types) // len(of_each_type))


Nodes = Float[Array, "node feature"] | SparseFeatures | TypedFeatures | Selected


def compress(x: Float[ArrayLike, "node feature"] | TypedFeatures) -> Nodes:
    """`x` in whichever form is faster for its density. Call it outside `jit`."""
    if isinstance(x, TypedFeatures):
        return x.map(compress)
    x = np.asarray(x)
    check_shapes({"x": (x, "node feature")})
    if x.shape[1] < _NARROWEST or np.count_nonzero(x) > _DENSEST * x.size:
        return jnp.asarray(x)
    rows, columns = np.nonzero(x)
    padding = (0, -len(rows) % _EVEN_SHARES)
    ends = np.pad(columns, padding), np.pad(rows, padding, constant_values=len(x))  # out of range
    entries = jax.jit(Adjacency.build, static_argnums=(2, 3))(*ends, *x.shape[::-1])
    return SparseFeatures(jnp.asarray(np.pad(x[rows, columns], padding)), entries)


def dense(x: Nodes) -> Float[Array, "node feature"]:
    if isinstance(x, TypedFeatures):
        blocks = [dense(t) if t.shape[1] else jnp.eye(t.shape[0], dtype=x.dtype) for t in x.tables]
        ends = zip(blocks, x._each_table(np.cumsum(x.widths).tolist()), strict=True)
        return jnp.vstack([jnp.pad(b, ((0, 0), (n - b.shape[1], x.shape[1] - n))) for b, n in ends])
    if isinstance(x, Selected):
        if not x.table.shape[1]:
            return jax.nn.one_hot(x.places, len(x.table), dtype=x.dtype)
        return x.rows_of(dense(x.table)).astype(x.dtype)
    if not isinstance(x, SparseFeatures):
        return x
    return jnp.zeros(x.shape, x.dtype).at[x.entries.receivers, x.entries.senders].add(x.values)


def own_rows(graph: GraphsTuple, x: Any) -> Any:
    """The rows of x for which a layer gives outputs: all, unless a stack trimmed a sample."""
    count = count_receivers(graph)
    if isinstance(x, Selected):
        own = dataclasses.replace(x, places=x.places[:count])
        return dense(own) if x.is_dense else own
    if count == count_nodes(graph) == x.shape[0]:
        return x
    if isinstance(x, SparseFeatures):
        ends = x.entries.senders, x.entries.receivers
        return SparseFeatures(x.values, Adjacency.build(*ends, x.shape[1], count))
    if not isinstance(x, TypedFeatures):
        return x[:count]
    whole_hops = np.cumsum([table.shape[0] for table in x.tables])[:: -len(x.widths)]
    kept = len(x.widths) * int((whole_hops <= count).sum())
    return TypedFeatures(x.tables[:kept], x.types[:kept])
