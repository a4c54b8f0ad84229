"""Scores of triples. A head and a relation make a query, which is compared with each tail.

A complex vector is its real parts, then its imaginary parts. Higher scores are better.
"""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from zoo.ops.adjacency import Adjacency
from zoo.ops.aggregate import at_receivers, at_senders, edge_dot
from zoo.ops.primitive import Arrays, Op, accumulator
from zoo.ops.rules import fused
from zoo.ops.shapes import check_shapes
from zoo.ops.validation import validate_operands

Scoring = Literal["transe", "rotate", "complex", "distmult"]
Rows = Float[Array, "row feature"]
Entities = Float[Array, "entity feature"]

_IS_COMPLEX_DISTANCE = {"transe": False, "rotate": True}  # the others are dot products


@validate_operands
def query(
    scoring: Scoring, heads: Float[Array, "head feature"], relations: Float[Array, "relation width"]
) -> Rows:
    """h + r for TransE, and otherwise h ∘ r. RotatE's relations are angles."""
    _check_complex(scoring, "heads", heads)
    width = heads.shape[1] // 2 if scoring == "rotate" else heads.shape[1]
    check_shapes({"relations": (relations, f"row {width}")})
    _check_rows_broadcast(heads=heads, relations=relations)
    if scoring in ("transe", "distmult"):
        return heads + relations if scoring == "transe" else heads * relations
    a, b = jnp.split(heads, 2, 1)
    c, d = (
        (jnp.cos(relations), jnp.sin(relations))
        if scoring == "rotate"
        else jnp.split(relations, 2, 1)
    )
    return jnp.hstack([a * c - b * d, a * d + b * c])


@validate_operands
def inverse_relations(scoring: Scoring, relations: Rows) -> Rows:
    """The rows r⁻¹ for which (t, r⁻¹, h) scores what (h, r, t) does."""
    if scoring == "complex":
        _check_complex(scoring, "relations", relations)
        real, imaginary = jnp.split(relations, 2, 1)
        return jnp.hstack([real, -imaginary])
    return relations if scoring == "distmult" else -relations


@validate_operands
def score_rows(
    scoring: Scoring, queries: Rows, tails: Float[Array, "tail feature"]
) -> Float[Array, " row"]:
    """Each query against the tail in its own row."""
    _check_complex(scoring, "queries", queries)
    _check_rows_broadcast(queries=queries, tails=tails)
    if scoring in _IS_COMPLEX_DISTANCE:
        return -_lengths(queries - tails, _IS_COMPLEX_DISTANCE[scoring])
    return (queries * tails).sum(1)


@validate_operands
def score_candidates(
    scoring: Scoring, queries: Rows, entities: Entities, candidates: Int[Array, "row candidate"]
) -> Float[Array, "row candidate"]:
    """Each query against the entities that its row of `candidates` names."""
    _check_complex(scoring, "queries", queries)
    rows = jnp.arange(len(queries)).repeat(candidates.shape[1])
    pairs = Adjacency.build(candidates.ravel(), rows, len(entities), len(queries))
    if scoring not in _IS_COMPLEX_DISTANCE:
        return edge_dot(pairs, entities, queries).reshape(candidates.shape)
    operands = (jnp.asarray(x, accumulator(entities, queries)) for x in (entities, queries))
    (found,) = _edge_distances(pairs, *operands, is_complex=_IS_COMPLEX_DISTANCE[scoring])
    return -found.reshape(candidates.shape)


@validate_operands
def score_all(scoring: Scoring, queries: Rows, entities: Entities) -> Float[Array, "row entity"]:
    """Each query against every entity."""
    _check_complex(scoring, "queries", queries)
    if scoring not in _IS_COMPLEX_DISTANCE:
        return queries @ entities.T
    operands = (jnp.asarray(x, accumulator(entities, queries)) for x in (queries, entities))
    return -_all_distances(None, *operands, is_complex=_IS_COMPLEX_DISTANCE[scoring])[0]


@validate_operands
def cubed_moduli(scoring: Scoring, x: Rows) -> Float[Array, " row"]:
    """Σₖ |xₖ|³, for the N3 penalty."""
    _check_complex(scoring, "x", x)
    return (_moduli(x, scoring in ("complex", "rotate")) ** 3).sum(1)


def _check_complex(scoring: Scoring, name: str, rows: Array) -> None:
    if scoring in ("complex", "rotate") and rows.shape[1] % 2:
        raise ValueError(f"{name} has shape {rows.shape}, but {scoring} needs an even width")


def _check_rows_broadcast(**arrays: Array) -> None:
    """Check that the arrays have equal row counts, except for those with a single row."""
    check_shapes({name: (x, f"row {name}_width") for name, x in arrays.items() if x.shape[0] != 1})


def _moduli(x: Array, is_complex: bool) -> Array:
    """With a gradient of 0 at 0."""
    if not is_complex:
        return x * jnp.sign(x)
    real, imaginary = jnp.split(x, 2, -1)
    squares = real * real + imaginary * imaginary
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))


def _lengths(x: Array, is_complex: bool) -> Array:
    return _moduli(x, is_complex).sum(-1)


def _plain_edge_distances(
    edges: Adjacency, sent: Rows, received: Rows, *, is_complex: bool
) -> Arrays:
    gaps = at_senders(edges, sent) - at_receivers(edges, received)
    return (_lengths(gaps, is_complex),)


def _plain_all_distances(_: None, queries: Rows, entities: Rows, *, is_complex: bool) -> Arrays:
    """A few queries at a time, so that no array is queries × entities × features."""
    row = jax.checkpoint(lambda one: _lengths(one[None] - entities, is_complex))
    return (jax.lax.map(row, queries, batch_size=min(len(queries), 16)),)


_edge_distances = fused("edge_distances", _plain_edge_distances)
_all_distances = Op("all_distances", _plain_all_distances, kernel="all_distances")
