"""Moves out of a loop what is the same on every pass. XLA's CPU compiler does not."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import DropVar, Var, jaxprs_in_params

_SORT = "zoo_sort"
_call = jax.jit(lambda function, *arguments: function(*arguments))


def precompute(function: Callable, fixed: Any, *example: Any) -> Callable:
    """`function(fixed, *arguments)`, jitted, with all that depends only on `fixed` done now, once.

    With a graph as `fixed`, no call sorts its edges again. Arguments have the shapes of `example`.
    """

    def split(fixed: Any) -> Callable:
        return hoist(functools.partial(function, fixed), *example)

    return functools.partial(_call, jax.jit(split)(fixed))


def hoist(function: Callable, *example: Any) -> Callable:
    """`function`, with all that depends only on the arrays it closes over computed now, once.

    For a training step that is the sorting of the edges, the degrees and their normalisation.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*example)
    if any(map(_is_sorting_scan, traced.jaxpr.eqns)):
        traced = jax.make_jaxpr(functools.partial(_hoist_from_scans, traced))(
            *jax.tree.leaves(example)
        )
    jaxpr, expected = traced.jaxpr, _layout(example)
    varying, closed_over = set(jaxpr.invars), set(jaxpr.constvars)
    once, each_pass = [], []
    for equation in jaxpr.eqns:
        reads = {atom for atom in equation.invars if isinstance(atom, Var)}
        varies = bool(reads & varying or equation.effects)
        if varies:
            varying.update(equation.outvars)
        else:
            once.append(equation)
        is_shared = bool(reads & closed_over) or equation.primitive.name == _SORT
        if is_shared:
            closed_over.update(equation.outvars)
        # Constants and broadcasts cost nothing where XLA can see them, so they stay in the loop.
        if varies or not is_shared or equation.primitive.name == "broadcast_in_dim":
            each_pass.append(equation)

    made_each_pass = varying.union(*(equation.outvars for equation in each_pass))
    read_each_pass = [*(atom for equation in each_pass for atom in equation.invars), *jaxpr.outvars]
    variables = (atom for atom in read_each_pass if isinstance(atom, Var))
    shared = list(dict.fromkeys(atom for atom in variables if atom not in made_each_pass))
    values = jax.core.eval_jaxpr(jaxpr.replace(invars=[], eqns=once, outvars=shared), traced.consts)
    rest = jaxpr.replace(constvars=shared, eqns=each_pass)

    def hoisted(values: list[jax.Array], *arguments: Any) -> Any:
        if _layout(arguments) != expected:
            raise ValueError("The arguments must have the structure and the shapes of the example")
        results = jax.core.eval_jaxpr(rest, values, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return jax.tree_util.Partial(hoisted, values)


def _is_sorting_scan(equation: Any) -> bool:
    """A deep stack in evaluation. In training, JAX's differentiation moves the sorts out."""
    if equation.primitive.name != "scan":
        return False
    (body,) = jaxprs_in_params(equation.params)
    return any(inner.primitive.name == _SORT for inner in body.eqns)


def _hoist_from_scans(traced: Any, *arguments: Any) -> list[Any]:
    """Evaluate a closed jaxpr, with the invariants of each sorting scan computed before it."""
    jaxpr = traced.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments], strict=True))

    def read(atoms: Any) -> list[Any]:
        return [values[atom] if isinstance(atom, Var) else atom.val for atom in atoms]

    for is_scan, group in itertools.groupby(jaxpr.eqns, _is_sorting_scan):
        equations = list(group)
        if is_scan:
            for scan in equations:
                values.update(zip(scan.outvars, _run_scan(scan, read(scan.invars)), strict=True))
        else:
            outputs = [v for e in equations for v in e.outvars if not isinstance(v, DropVar)]
            segment = jaxpr.replace(constvars=[], invars=[*values], eqns=equations, outvars=outputs)
            results = jax.core.eval_jaxpr(segment, [], *values.values())
            values.update(zip(outputs, results, strict=True))
    return read(jaxpr.outvars)


def _run_scan(scan: Any, inputs: list[Any]) -> list[Any]:
    body = scan.params["jaxpr"]

    # JAX's releases store these counts in different parameters, but the ranks show them too.
    def count_unstacked(outer: Any, inner: Any) -> int:
        return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))

    carry_count = count_unstacked(scan.outvars, body.jaxpr.outvars)
    first_stacked = count_unstacked(scan.invars, body.jaxpr.invars)
    constants = inputs[: first_stacked - carry_count]
    initial = inputs[len(constants) : first_stacked]
    stacked = inputs[first_stacked:]

    def run_body(carry: list[Any], items: list[Any]) -> tuple[list[Any], list[Any]]:
        results = jax.core.eval_jaxpr(body.jaxpr, body.consts, *constants, *carry, *items)
        return results[:carry_count], results[carry_count:]

    step = hoist(run_body, initial, [items[0] for items in stacked])
    options = {name: scan.params[name] for name in ("length", "reverse", "unroll")}
    carry, outputs = jax.lax.scan(lambda *arguments: step(*arguments), initial, stacked, **options)
    return [*carry, *outputs]


def _layout(tree: Any) -> Any:
    return jax.tree.structure(tree), list(map(jnp.shape, jax.tree.leaves(tree)))
