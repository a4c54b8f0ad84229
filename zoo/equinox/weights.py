"""Equinox modules to and from the shared weights tree. Attribute names are the whole mapping."""

from typing import Any

import equinox as eqx
import jax

from zoo.weights import Weights, check_fit, flatten, nest


def to_weights(model: Any, state: eqx.nn.State | None = None) -> Weights:
    """The arrays of a model, or of its gradients, and of its state if one is given."""
    flat, stock = {}, _stock_names(model)
    for path, leaf in jax.tree.leaves_with_path(model, is_leaf=_is_index):
        if not _is_index(leaf):
            if hasattr(leaf, "shape"):
                name = _name(path)
                flat[f"params/{stock.get(name, name)}"] = _turned(leaf) if name in stock else leaf
        elif state is not None:
            flat[f"batch_stats/{_name(path)}"] = state.get(leaf)
    return nest(flat)


def from_weights(model: Any, state: eqx.nn.State, weights: Weights) -> tuple[Any, eqx.nn.State]:
    """Copies of a model and its state, as `eqx.nn.make_with_state` gives them, with `weights`."""
    check_fit(weights, to_weights(model, state))
    flat, (statistics, structure) = flatten(weights), jax.tree.flatten(state)
    # Filled in by place, since `state.set` would insist on the old dtype.
    places = jax.tree.unflatten(structure, range(len(statistics)))

    flat |= {f"params/{k}": _turned(flat[f"params/{v}"]) for k, v in _stock_names(model).items()}

    def replace(path: Any, leaf: Any) -> Any:
        if _is_index(leaf):
            statistics[places.get(leaf)] = flat[f"batch_stats/{_name(path)}"]
        return flat.get(f"params/{_name(path)}", leaf)

    model = jax.tree.map_with_path(replace, model, is_leaf=_is_index)
    return model, jax.tree.unflatten(structure, statistics)


def _stock_names(model: Any) -> dict[str, str]:
    """What linen calls the `weight` of Equinox's own layers, in a user's module."""
    names: dict[type, str] = {eqx.nn.Linear: "kernel", eqx.nn.LayerNorm: "scale"}
    nodes = jax.tree.leaves_with_path(model, is_leaf=lambda node: type(node) in names)
    return {
        f"{_name(path)}/weight": f"{_name(path)}/{names[type(node)]}"
        for path, node in nodes
        if type(node) in names and node.weight is not None
    }


def _turned(weight: Any) -> Any:
    """Equinox's matrices are outputs × inputs."""
    if isinstance(weight, jax.ShapeDtypeStruct):
        return jax.eval_shape(_turned, weight)
    return weight.mT if weight.ndim > 1 else weight


def _is_index(node: Any) -> bool:
    return isinstance(node, eqx.nn.StateIndex)


def _name(path: Any) -> str:
    """`.blocks[0].conv` is "blocks_0/conv", and `.project["paper"]` is "project_paper"."""
    parts = (
        f"/{key.name}" if isinstance(key, jax.tree_util.GetAttrKey) else f"_{_subscript(key)}"
        for key in path
    )
    return "".join(parts)[1:]


def _subscript(key: Any) -> Any:
    return key.idx if isinstance(key, jax.tree_util.SequenceKey) else key.key
