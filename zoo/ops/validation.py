"""Validates the arguments of ops and layers, since the kernels check no bounds."""

import functools
import inspect
from collections.abc import Callable
from types import UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int
from jraph import GraphsTuple

from zoo.errors import InputError
from zoo.hops import hops_of
from zoo.ops.adjacency import Adjacency, Context, DenseGraphs, count_receivers
from zoo.ops.shapes import check_shapes
from zoo.ops.sharding import call_with_auto_axes, replicate
from zoo.schema import check_typed_batch

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def validate_operands(op: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Enforce the annotations of an op: its shapes, its integer dtypes and its `Literal` options.

    The axes `node`, `sender`, `receiver` and `edge` take their sizes from the argument `graph`.

    Args:
        op: A function with jaxtyping annotations.

    Returns:
        The function, with the checks. Explicitly sharded operands reach it replicated.
    """
    signature = inspect.signature(op)
    annotations = {name: value.annotation for name, value in signature.parameters.items()}
    array_types = {name: _find_array_type(value) for name, value in annotations.items()}
    array_types = {name: value for name, value in array_types.items() if value is not None}
    options = {name: get_args(a) for name, a in annotations.items() if get_origin(a) is Literal}

    @functools.wraps(op)
    def run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        arguments = signature.bind(*args, **kwargs).arguments
        for name, allowed in options.items():
            if name in arguments and arguments[name] not in allowed:
                choices = ", ".join(allowed)
                raise ValueError(f"{name} must be one of {choices}, not {arguments[name]!r}")
        sizes = _check_graph(arguments.get("graph"), arguments.get("context"))
        operands = {name: (arguments.get(name), a.dim_str) for name, a in array_types.items()}
        check_shapes(operands, **sizes)
        for name, array_type in array_types.items():
            if array_type.dtype is Int:
                check_integers(name, arguments.get(name))
        return call_with_auto_axes(op, args, kwargs)

    return run


def validate_inputs(
    graph: Any, context: Context | None = None, node_axes: str = "node feature"
) -> tuple[Any, Context | None]:
    """Check the arguments of a layer or a model.

    Args:
        graph: A graph or a batch.
        context: Each field must have an entry per node or per edge.
        node_axes: The axes that `graph.nodes` must have, in jaxtyping's notation.

    Returns:
        `graph` and `context`, with explicitly sharded arrays replicated.
    """
    if not hasattr(graph.nodes, "shape"):
        raise TypeError(f"graph.nodes must be an array, not {type(graph.nodes).__name__}")
    check_shapes({"graph.nodes": (graph.nodes, node_axes)})
    _check_graph(graph, context)
    return replicate((graph, context))


def check_integers(name: str, value: Any) -> None:
    """Raise a TypeError that names the argument, unless `value` is None, empty or of integers."""
    if value is None:
        return
    array = value if hasattr(value, "dtype") else np.asarray(value)
    if 0 not in array.shape and not jnp.issubdtype(array.dtype, jnp.integer):
        raise TypeError(f"{name} must be integers, not {array.dtype}")


def _find_array_type(annotation: Any) -> Any:
    """Return the jaxtyping annotation itself, the first one in a union, or None."""
    if hasattr(annotation, "dim_str"):
        return annotation
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else ()
    return next((member for member in members if hasattr(member, "dim_str")), None)


def _check_graph(graph: Any, context: Context | None) -> dict[str, Any]:
    """Check a graph and its context, either of which may be None, and return its axis sizes."""
    sizes: dict[str, Any] = {}
    if isinstance(graph, Adjacency):
        sizes = {"sender": graph.n_senders, "receiver": graph.n_receivers, "edge": graph.n_edges}
    elif isinstance(graph, DenseGraphs):
        sizes = dict.fromkeys(("sender", "receiver"), graph.nodes.shape[0])
    elif isinstance(graph, GraphsTuple):
        _check_batch(graph)
        if graph.senders is None or np.ndim(graph.senders) == 1:
            sizes["edge"] = 0 if graph.senders is None else np.shape(graph.senders)[0]
        if getattr(graph.nodes, "shape", ()):
            sizes |= {"sender": graph.nodes.shape[0], "receiver": count_receivers(graph)}
    if "sender" in sizes:
        sizes["node"] = sizes["sender"]
    if context is not None:
        # An `Adjacency` may have more edges than the graph that the context describes.
        _check_context(context, {} if isinstance(graph, Adjacency) else sizes, hops_of(graph))
    return sizes


def _check_context(context: Context, sizes: dict[str, Any], hops: Any) -> None:
    if not isinstance(context, Context):
        raise TypeError(f"context must be a zoo.Context or None, not {type(context).__name__}")
    # A stack trims the nodes of a sampled graph layer by layer, and not these fields alike.
    is_trimmed = hops is not None or not sizes
    fields = {
        "context.edge_weight": (context.edge_weight, "edge"),
        "context.degree": (context.degree, "node"),
        "context.node_mask": (context.node_mask, "output" if is_trimmed else "node"),
        "context.numbers": (context.numbers, "input" if is_trimmed else "node"),
    }
    check_shapes(fields, **sizes)


def _check_batch(graph: GraphsTuple) -> None:
    """Reject the features that jraph corrupts when it concatenates them leaf by leaf."""
    check_typed_batch(graph)
    if hops_of(graph) or np.ndim(graph.n_node) != 1:
        return
    graph_count = np.shape(graph.n_node)[0]
    is_concrete = not isinstance(graph.n_node, jax.core.Tracer)
    if hasattr(graph.nodes, "entries") and is_concrete and graph_count != 1:
        node_count = np.asarray(graph.n_node).sum()
        if node_count != graph.nodes.shape[0]:
            raise InputError(
                f"graph.nodes is SparseFeatures of shape {graph.nodes.shape}, but graph.n_node "
                f"sums to {node_count}. Call zoo.ops.compress after jraph.batch, not before."
            )
