"""The sharding part of array types: varying axes under `jax.shard_map`, and explicit mesh axes."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import ManualAxisType, NamedSharding, PartitionSpec


def match_varying_axes(tree: Any, *others: Any) -> Any:
    """Cast arrays so that all vary over the same axes of an enclosing `jax.shard_map`.

    A primitive needs that of its operands, and a loop of its initial carry. The cast's transpose
    is the `psum` that gives a replicated parameter its gradient.

    Args:
        tree: A pytree of the arrays to cast.
        *others: Pytrees of further arrays whose varying axes count.

    Returns:
        `tree`, varying over every axis that any of the arrays varies over.
    """
    axes = frozenset().union(*map(_get_varying_axes, jax.tree.leaves((tree, others))))
    if not axes:
        return tree

    def cast(array: Any) -> Any:
        missing = tuple(sorted(axes - _get_varying_axes(array), key=str))
        return jax.lax.pcast(array, missing, to="varying")

    return jax.tree.map(cast, tree)


def replicate(tree: Any) -> Any:
    """Gather the arrays that are sharded over explicit mesh axes, since an edge can read any row.

    Args:
        tree: Any pytree. An axis that `jax.vmap` maps stays sharded.

    Returns:
        `tree`, with those arrays replicated.
    """
    leaves, structure = jax.tree.flatten(tree)
    gathered = [_replicate_leaf(leaf) for leaf in leaves]
    is_unchanged = all(map(operator.is_, leaves, gathered))
    return tree if is_unchanged else jax.tree.unflatten(structure, gathered)


def call_with_auto_axes(function: Callable, args: Any, kwargs: Any) -> Any:
    """Call a function with the current mesh's explicit axes left to the compiler.

    JAX cannot infer an explicit sharding for most gathers and reshapes, even under `jax.vmap`.

    Args:
        function: Any function that returns a pytree of arrays.
        args: Its positional arguments, of which only the JAX arrays are traced.
        kwargs: Its keyword arguments.

    Returns:
        Its result, replicated over those axes.
    """
    axes = jax.sharding.get_abstract_mesh().explicit_axes
    args, kwargs = replicate((args, kwargs))
    if not axes:
        return function(*args, **kwargs)
    leaves, structure = jax.tree.flatten((args, kwargs))

    def run(arrays: dict[int, jax.Array]) -> Any:
        merged = [arrays.get(index, leaf) for index, leaf in enumerate(leaves)]
        args, kwargs = jax.tree.unflatten(structure, merged)
        return function(*args, **kwargs)

    arrays = {index: leaf for index, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
    return jax.sharding.auto_axes(run, axes=axes, out_sharding=PartitionSpec())(arrays)


def build_result_types(
    results: Sequence[Any], operands: Sequence[Any], mapped: Sequence[Sequence[bool]]
) -> list[Any]:
    """Build the abstract results of a primitive, on its operands' mesh and with their varying axes.

    Args:
        results: The shape and dtype of each result, which has a leading axis per `jax.vmap`.
        operands: The abstract operands.
        mapped: Per `jax.vmap`, innermost first: which operands it maps.

    Returns:
        A `ShapedArray` for each result. Its mapped axes are sharded as those of the operands.
    """
    meshes = [operand.sharding.mesh for operand in operands if not operand.sharding.mesh.empty]
    mesh = meshes[0] if meshes else jax.sharding.get_abstract_mesh()
    specs = [iter(operand.sharding.spec) for operand in operands]
    leading_axes = []
    for level in reversed(mapped):
        axes = [next(spec, None) for spec, is_mapped in zip(specs, level, strict=True) if is_mapped]
        leading_axes.append(next(filter(None, axes), None))
    varying = frozenset().union(*(operand.manual_axis_type.varying for operand in operands))
    return [
        jax.core.ShapedArray(
            result.shape,
            result.dtype,
            sharding=NamedSharding(mesh, PartitionSpec(*leading_axes)),
            manual_axis_type=ManualAxisType(varying=varying),
        )
        for result in results
    ]


def drop_varying_axes(aval: Any) -> Any:
    """Return the abstract value `aval` as one device sees it, with no varying axes."""
    return aval.update(manual_axis_type=ManualAxisType())


def reshard_like(array: jax.Array, aval: Any) -> jax.Array:
    """Return `array` with the explicit sharding of the abstract value `aval`, if that has one."""
    return jax.reshard(array, aval.sharding) if any(aval.sharding.spec) else array


def _get_varying_axes(leaf: Any) -> frozenset:
    is_traced = isinstance(leaf, jax.core.Tracer)
    return jax.typeof(leaf).manual_axis_type.varying if is_traced else frozenset()


def _replicate_leaf(leaf: Any) -> Any:
    is_explicit = bool(jax.sharding.get_abstract_mesh().explicit_axes)
    if is_explicit and isinstance(leaf, np.ndarray):
        leaf = jnp.asarray(leaf)
    if not isinstance(leaf, jax.Array):
        return leaf
    sharding = jax.typeof(leaf).sharding
    if any(sharding.spec):
        return jax.reshard(leaf, NamedSharding(sharding.mesh, PartitionSpec()))
    return jax.reshard(leaf, PartitionSpec()) if is_explicit and sharding.mesh.empty else leaf
