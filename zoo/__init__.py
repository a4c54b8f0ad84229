"""Graph neural networks for JAX. The layers are in `zoo.linen` and `zoo.equinox`."""

import importlib
from typing import TYPE_CHECKING, Any

from zoo.errors import InputError

if TYPE_CHECKING:
    from zoo.configs import Pairs
    from zoo.convert import to_networkx, to_pyg, to_scipy
    from zoo.data.batching import GraphLoader
    from zoo.data.loading import load_dataset
    from zoo.data.metapaths import find_metapaths, metapath_graph
    from zoo.data.molecules import from_smiles
    from zoo.data.sampling import NeighbourSampler
    from zoo.data.typed import typed_graph
    from zoo.hoist import precompute
    from zoo.ops import Context
    from zoo.pretrained import load_pretrained

__all__ = [
    "Context",
    "GraphLoader",
    "InputError",
    "NeighbourSampler",
    "Pairs",
    "find_metapaths",
    "from_smiles",
    "load_dataset",
    "load_pretrained",
    "metapath_graph",
    "precompute",
    "to_networkx",
    "to_pyg",
    "to_scipy",
    "typed_graph",
]

# Imported on first use, so that `zoo list` does not wait for JAX.
_HOMES = {
    "Context": "zoo.ops",
    "GraphLoader": "zoo.data.batching",
    "NeighbourSampler": "zoo.data.sampling",
    "Pairs": "zoo.configs",
    "find_metapaths": "zoo.data.metapaths",
    "from_smiles": "zoo.data.molecules",
    "load_dataset": "zoo.data.loading",
    "load_pretrained": "zoo.pretrained",
    "metapath_graph": "zoo.data.metapaths",
    "precompute": "zoo.hoist",
    "to_networkx": "zoo.convert",
    "to_pyg": "zoo.convert",
    "to_scipy": "zoo.convert",
    "typed_graph": "zoo.data.typed",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'zoo' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
