"""Matches the shapes of named arguments against patterns in jaxtyping's notation."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

_GRAPH_AXES = {"node": "nodes", "sender": "nodes", "receiver": "nodes", "edge": "edges"}


def check_shapes(arguments: Mapping[str, tuple[Any, str]], **graph_sizes: Any) -> None:
    """Check that arrays have the given axes, and that axes of one name have one size.

    Args:
        arguments: For each argument's name, its value and its pattern. A value of None is skipped.
            An axis is a name, an integer, or a sum of products such as `4*hidden`; one `*name`
            stands for any number of axes.
        **graph_sizes: The sizes of the axes that the graph determines.

    Raises:
        ValueError: If a shape does not match. The message names the argument.
    """
    sizes = dict(graph_sizes)
    sources: dict[str, str] = {}
    derived = []
    for name, (value, pattern) in arguments.items():
        if value is None:
            continue
        shape = tuple(value.shape) if hasattr(value, "shape") else np.shape(value)
        for axis, size in _match_axes(name, shape, pattern):
            if not axis.lstrip("*").isidentifier():
                derived.append((name, shape, pattern, axis, size))
            elif axis not in sizes:
                sizes[axis] = size
                sources[axis] = f"{name} of shape {shape}"
            elif sizes[axis] != size:
                reason = (
                    f"{_format(pattern)} needs {axis}={sizes[axis]} to match {sources[axis]}"
                    if axis in sources
                    else f"the graph has {sizes[axis]} {_GRAPH_AXES[axis]}"
                )
                raise ValueError(f"{name} has shape {shape}, but {reason}")
    for name, shape, pattern, axis, size in derived:
        expected = _evaluate_axis(axis, sizes)
        if expected is not None and expected != size:
            reason = f"{_format(pattern)} needs size {expected} for axis {axis}"
            matched = dict.fromkeys(sources[n] for n in re.findall(r"\w+", axis) if n in sources)
            reason += f" to match {' and '.join(matched)}" if matched else ""
            raise ValueError(f"{name} has shape {shape}, but {reason}")


def _match_axes(name: str, shape: tuple, pattern: str) -> list[tuple[str, Any]]:
    """Pair each axis with its size, which for a `*name` is a tuple."""
    axes = pattern.split()
    sizes: list[Any] = list(shape)
    for index, axis in enumerate(axes):
        if axis.startswith("*") and len(shape) >= len(axes) - 1:
            end = index + len(shape) - len(axes) + 1
            sizes[index:end] = [shape[index:end]]
    if len(sizes) != len(axes):
        raise ValueError(f"{name} has shape {shape}, but must have the axes {_format(pattern)}")
    return list(zip(axes, sizes, strict=True))


def _evaluate_axis(axis: str, sizes: Mapping[str, Any]) -> Any:
    """Return the value of a sum of products, or None if a name in it has no size."""
    terms = [
        [int(factor) if factor.isdigit() else sizes.get(factor) for factor in term.split("*")]
        for term in axis.split("+")
    ]
    if any(factor is None for term in terms for factor in term):
        return None
    return sum(math.prod(list[Any](term)) for term in terms)


def _format(pattern: str) -> str:
    return f"({', '.join(pattern.split())})"
