"""The weights tree that both frameworks share: linen's variables, as nested dicts of arrays."""

from collections.abc import Mapping
from typing import Any

from zoo.errors import InputError

Weights = dict[str, Any]


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"params/blocks_0/conv/bias": array, ...}, sorted by name."""
    flat: dict[str, Any] = {}
    for name, value in sorted(tree.items()):
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}/")
        else:
            flat[prefix + name] = value
    return flat


def nest(flat: Mapping[str, Any]) -> Weights:
    tree: Weights = {}
    for path, value in flat.items():
        *parents, name = path.split("/")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    return tree


def check_fit(weights: Weights, template: Weights) -> None:
    """Refuse weights that lack an entry of the template, add one, or differ from it in shape."""
    found, wanted = ({k: v.shape for k, v in flatten(tree).items()} for tree in (weights, template))
    faults = [f"{name} is missing" for name in wanted if name not in found]
    faults += [f"{name} is not part of the model" for name in found if name not in wanted]
    faults += [
        f"{name} has shape {found[name]}, not {shape}"
        for name, shape in wanted.items()
        if found.get(name, shape) != shape
    ]
    if faults:
        raise InputError(f"The weights do not fit the model: {'; '.join(faults)}.")
