"""JAX primitives that lower to a kernel on CPU and GPU, and otherwise to plain JAX."""

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from zoo.ops import gpu_dispatch, sharding
from zoo.ops.tracing import get_matmul_precision, move_mapped_axes

Arrays = tuple[jax.Array, ...]

_kernels_on = jax.make_user_context(default_value=os.environ.get("ZOO_KERNELS") != "0")


def use_kernels(on: bool) -> AbstractContextManager:
    """Within `with use_kernels(False):` every op is traced as plain JAX, on every platform.

    `ZOO_KERNELS=0` in the environment does the same for a whole process.
    """
    return _kernels_on(on)


def accumulator(*arrays: Any) -> jnp.dtype:
    """The dtype to compute in: float32, unless an input is wider."""
    return jnp.result_type(jnp.float32, *(a for a in arrays if a is not None))


def result_dtype(x: jax.Array) -> jnp.dtype:
    """The dtype to answer in: that of the features, or float32 if they are whole numbers."""
    return x.dtype if jnp.issubdtype(x.dtype, jnp.floating) else jnp.dtype(jnp.float32)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def concatenate(parts: list[jax.Array], axis: int) -> jax.Array:
    """Part by part: on CPU, a loop that XLA fuses `jnp.concatenate` into is not vectorised."""
    shape = jax.eval_shape(functools.partial(jnp.concatenate, axis=axis), parts)
    whole, start = jnp.zeros(shape.shape, shape.dtype), 0
    for part in parts:
        whole = jax.lax.dynamic_update_slice_in_dim(whole, part.astype(whole.dtype), start, axis)
        start += part.shape[axis]
    return whole


@concatenate.defjvp
def _concatenate_jvp(axis: int, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    return concatenate(primals[0], axis), jnp.concatenate(tangents[0], axis)


def map_rows(function: Callable, count: int, at_once: int) -> Any:
    """For each number below `count`. An export cannot divide its count, so it goes one by one."""
    size = None if jax.export.is_symbolic_dim(count) else at_once
    return jax.lax.map(function, jnp.arange(count), batch_size=size)


class _Call(NamedTuple):
    """The static parameters of one call of an `Op`."""

    tree: Any  # rebuilds `fixed` from the first arrays
    options: tuple[tuple[str, Any], ...]
    precision: str | None  # of matrix products at the call; rules and lowerings are traced later
    mapped: tuple[tuple[bool, ...], ...] = ()  # per `vmap`, innermost first: which arrays it maps

    def split(self, arrays: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
        leaf_count = self.tree.num_leaves
        return self.tree.unflatten(arrays[:leaf_count]), tuple(arrays[leaf_count:])

    def apply(self, function: Callable, *arguments: Any) -> Any:
        with jax.default_matmul_precision(self.precision):
            return function(*arguments, **dict(self.options))

    def get_axes(self) -> list[tuple[int | None, ...]]:
        return [tuple(0 if is_mapped else None for is_mapped in level) for level in self.mapped]

    def run(self, form: Callable, *arrays: jax.Array, mapper: Callable = jax.vmap) -> Arrays:
        def run_member(*arrays: jax.Array) -> Arrays:
            fixed, operands = self.split(arrays)
            return tuple(self.apply(form, fixed, *operands))

        return functools.reduce(mapper, self.get_axes(), run_member)(*arrays)


class Op:
    """`op(fixed, *operands, **options)` returns the tuple of arrays that `plain` would.

    `fixed` is a pytree with no derivative, such as the edges; `operands` are float arrays;
    `options` are static. Every kernel and form has that signature.

    Args:
        name: The primitive is named `zoo_{name}`.
        plain: The reference form, in plain JAX.
        kernel: A function of `zoo.ops.kernels.cpu`.
        gpu_kernel: A `module.function` of `zoo.ops.kernels.gpu`.
        on_gpu: The plain JAX form for CUDA, wherever `gpu_kernel` does not run.
        on_tpu: The plain JAX form for TPU.
        jvp: `jvp(fixed, operands, tangents, **options)` returns the results and their tangents,
            with None for a zero tangent. The default differentiates `plain`.
        transpose: `transpose(fixed, operands, cotangents, **options)` returns the cotangents of
            the operands that are None.
    """

    def __init__(
        self,
        name: str,
        plain: Callable[..., Arrays],
        *,
        kernel: str | None = None,
        gpu_kernel: str | None = None,
        on_gpu: Callable[..., Arrays] | None = None,
        on_tpu: Callable[..., Arrays] | None = None,
        jvp: Callable | None = None,
        transpose: Callable | None = None,
    ) -> None:
        self._plain = plain
        self._cpu_kernel = kernel
        self._gpu_kernel = gpu_kernel
        self._forms = {"cuda": on_gpu, "tpu": on_tpu}
        self._jvp_rule = jvp or self._plain_jvp
        self._transpose_rule = transpose
        self._primitive = primitive = Primitive(f"zoo_{name}")
        primitive.multiple_results = True
        primitive.def_impl(self._run_eagerly)
        primitive.def_abstract_eval(self._infer_types)
        for platform in (None, "cpu", "cuda", "tpu"):
            mlir.register_lowering(primitive, functools.partial(self._lower, platform), platform)
        ad.primitive_jvps[primitive] = self._jvp
        ad.primitive_transposes[primitive] = self._transpose
        batching.primitive_batchers[primitive] = self._batch
        self._compiled = jax.jit(primitive.bind, static_argnames="call")

    def __call__(self, fixed: Any, *operands: jax.Array, **options: Any) -> Arrays:
        fixed, operands = sharding.replicate((fixed, operands))
        if not _kernels_on.value:
            return self._plain(fixed, *operands, **options)
        leaves, tree = jax.tree.flatten(fixed)
        arrays = sharding.match_varying_axes([jnp.asarray(x) for x in (*leaves, *operands)])
        call = _Call(tree, (*options.items(),), get_matmul_precision())
        return tuple(self._primitive.bind(*arrays, call=call))

    def _run_eagerly(self, *arrays: jax.Array, call: _Call) -> Sequence[jax.Array]:
        with jax.disable_jit(False):
            return self._compiled(*arrays, call=call)

    def _infer_types(self, *avals: Any, call: _Call) -> list[Any]:
        shapes = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in avals]
        results = _infer_shapes(self._plain, call, *shapes)
        return sharding.build_result_types(results, avals, call.mapped)

    def _lower(self, platform: str | None, context: Any, *values: Any, call: _Call) -> Any:
        is_export = context.module_context.lowering_parameters.for_export

        def run(*arrays: jax.Array) -> Arrays:
            results = self._run_on(platform, is_export, call, *sharding.replicate(arrays))
            return tuple(map(sharding.reshard_like, results, context.avals_out))

        # No form communicates, so kernels and their loops need not track the varying axes.
        local_types = [sharding.drop_varying_axes(aval) for aval in context.avals_in]
        return mlir.lower_fun(run)(context.replace(avals_in=local_types), *values)

    def _run_on(self, platform: Any, is_export: bool, call: _Call, *arrays: jax.Array) -> Arrays:
        if any(array.size == 0 for array in arrays):
            return call.run(self._plain, *arrays)
        if platform == "cpu" and self._cpu_kernel:
            from zoo.ops.kernels import cpu  # here, so that only a CPU program imports Numba

            return call.run(getattr(cpu, self._cpu_kernel), *arrays, mapper=_map_sequentially)
        if platform == "cuda" and self._gpu_kernel and not is_export:
            results = gpu_dispatch.try_kernel(self._gpu_kernel, lambda f: call.run(f, *arrays))
            if results is not None:
                return results
        return call.run(self._forms.get(platform) or self._plain, *arrays)

    def _plain_jvp(self, fixed: Any, operands: Arrays, tangents: Any, **options: Any) -> Any:
        plain = functools.partial(self._plain, fixed, **options)
        return jax.jvp(plain, operands, with_zeros(tangents, operands))

    def _jvp(self, arrays: Any, tangents: Any, *, call: _Call) -> Any:
        def rule(arrays: Any, tangents: Any) -> Any:
            return call.apply(self._jvp_rule, *call.split(arrays), tangents)

        leaf_count = call.tree.num_leaves
        for axes in call.get_axes():
            rule = jax.vmap(rule, (axes, axes[leaf_count:]))
        results, d_results = rule(tuple(arrays), _unless(ad.Zero, tangents[leaf_count:]))
        return list(results), list(with_zeros(d_results, results))

    def _transpose(self, d_results: Any, *arrays: Any, call: _Call) -> Any:
        def rule(arrays: Any, d_results: Arrays) -> Any:
            assert self._transpose_rule, f"{self._primitive} is not linear"
            fixed, operands = call.split(arrays)
            d_operands = call.apply(self._transpose_rule, fixed, operands, d_results)
            requested = (
                d if x is None else None for x, d in zip(operands, d_operands, strict=True)
            )
            return [*[None] * call.tree.num_leaves, *requested]

        mapped_rule = functools.reduce(_map_transpose, call.get_axes(), rule)
        return mapped_rule(
            _unless(ad.UndefinedPrimal, arrays), tuple(map(ad.instantiate_zeros, d_results))
        )

    def _batch(self, arrays: Any, axes: Any, *, call: _Call) -> Any:
        arrays, is_mapped = move_mapped_axes(arrays, axes)
        call = call._replace(mapped=(*call.mapped, is_mapped))
        results = self._primitive.bind(*arrays, call=call)
        return results, [0] * len(results)


@functools.lru_cache(maxsize=4096)
def _infer_shapes(form: Callable, call: _Call, *shapes: jax.ShapeDtypeStruct) -> Any:
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):
        return jax.eval_shape(functools.partial(call.run, form), *shapes)


def with_zeros(tangents: Sequence[jax.Array | None], like: Sequence[jax.Array]) -> Arrays:
    return tuple(jnp.zeros_like(x) if t is None else t for t, x in zip(tangents, like, strict=True))


def _unless(kind: type, values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(None if isinstance(value, kind) else value for value in values)


def _map_transpose(rule: Callable, axes: tuple[int | None, ...]) -> Callable:
    """Map a transpose rule. An operand that all members share gets the sum of their cotangents."""

    def mapped_rule(arrays: Any, d_results: Arrays) -> Any:
        cotangents = jax.vmap(rule, (axes, 0))(arrays, d_results)
        pairs = zip(cotangents, axes, strict=True)
        return [d.sum(0) if d is not None and axis is None else d for d, axis in pairs]

    return mapped_rule


def _map_sequentially(function: Callable, axes: tuple[int | None, ...]) -> Callable:
    """Like `jax.vmap`, as a loop over the members."""

    def mapped_function(*arrays: jax.Array) -> Arrays:
        def run_member(members: dict[int, jax.Array]) -> Arrays:
            return function(*(members.get(index, array) for index, array in enumerate(arrays)))

        return jax.lax.map(run_member, {i: arrays[i] for i, axis in enumerate(axes) if axis == 0})

    return mapped_function
