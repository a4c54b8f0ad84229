"""Three ways to make an op whose derivatives run on kernels too."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax

from zoo.ops.primitive import Arrays, Op, with_zeros

WIDEST_FUSED = 512  # for kernels that hold a whole row at once


def multilinear(name: str, plain: Callable, transpose: Callable, **forms: Any) -> Op:
    """An op with one result, which is linear in each operand.

    Its CPU kernel is `name`, unless `forms`, which are keywords of `Op`, say otherwise.
    """

    def jvp(fixed: Any, xs: Arrays, tangents: Any, **options: Any) -> Any:
        moving = ((i, tangent) for i, tangent in enumerate(tangents) if tangent is not None)
        terms = (op(fixed, *xs[:i], tangent, *xs[i + 1 :], **options)[0] for i, tangent in moving)
        return op(fixed, *xs, **options), (functools.reduce(operator.add, terms),)

    forms.setdefault("kernel", name)
    op = Op(name, plain, jvp=jvp, transpose=transpose, **forms)
    return op


def transposed_pair(name: str, gather: Callable, scatter: Callable, **scatter_forms: Any) -> Op:
    """A gather whose transpose is an op too, since XLA's scatter on a GPU uses atomic additions."""

    def transpose_gather(fixed: Any, _: Any, d_results: Arrays) -> Arrays:
        return scatter_op(fixed, *d_results)

    def transpose_scatter(fixed: Any, _: Any, d_results: Arrays) -> Arrays:
        return gather_op(fixed, *d_results)

    gather_op = multilinear(name, gather, transpose_gather, kernel=None)
    forms = scatter_forms | {"kernel": None}
    scatter_op = multilinear(f"{name}_transpose", scatter, transpose_scatter, **forms)
    return gather_op


def fused(name: str, plain: Callable, public: int = 1, **forms: Any) -> Op:
    """An op with a kernel for its value, and that kernel's `_cotangent` for its whole gradient.

    The CPU kernel is `name`, unless `forms`, which are keywords of `Op`, say otherwise.

    Only the first `public` results have derivatives; the rest are residuals for the second kernel,
    which is called with `(fixed, results), *operands, *cotangents`. On a GPU the first kernel may
    fall back alone, so `on_gpu` must return the true residuals.

    `jax.custom_vjp` would rule out forward mode. Instead the tangent is a linear op of its own,
    whose transpose is the second kernel. Higher derivatives are those of `plain`.
    """

    def function(fixed: Any, options: dict[str, Any]) -> Callable:
        return lambda *operands: plain(fixed, *operands, **options)[:public]

    def jvp(fixed: Any, operands: Arrays, tangents: Any, **options: Any) -> Any:
        results = op(fixed, *operands, **options)
        moved = tangent((fixed, results), *operands, *with_zeros(tangents, operands), **options)
        return results, (*moved, *[None] * (len(results) - public))

    def push_forward(known: Any, *arrays: jax.Array, **options: Any) -> Arrays:
        half = len(arrays) // 2
        return jax.jvp(function(known[0], options), arrays[:half], arrays[half:])[1]

    def transpose(known: Any, arrays: Any, d_results: Arrays, **options: Any) -> Any:
        half = len(arrays) // 2
        return *[None] * half, *cotangent(known, *arrays[:half], *d_results, **options)

    def pull_back(known: Any, *arrays: jax.Array, **options: Any) -> Arrays:
        return jax.vjp(function(known[0], options), *arrays[:-public])[1](arrays[-public:])

    forms.setdefault("kernel", name)
    kernels: dict[str, Any] = {
        key: f"{forms[key]}_cotangent" for key in ("kernel", "gpu_kernel") if forms.get(key)
    }
    op = Op(name, plain, jvp=jvp, **forms)
    tangent = Op(f"{name}_tangent", push_forward, transpose=transpose)
    cotangent = Op(f"{name}_cotangent", pull_back, **kernels)
    return op
