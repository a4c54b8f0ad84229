"""The state of an unfinished run, on disk: for each seed, its result or where it has got to."""

import functools
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from harness import storage
from zoo import store
from zoo.errors import InputError

FORMAT_VERSION = 1

Entries = dict[
    str, dict[str, Any]
]  # by seed: JSON values, and as "arrays" None or what `pack` gives


class Snapshots:
    """Of a model and its baseline. A new one is whole before the one before it goes."""

    def __init__(self, folder: Path, every: float) -> None:
        self._folder, self._every, self._last = folder, every, time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._last >= self._every

    @functools.cached_property
    def models(self) -> dict[str, Entries]:
        """What the latest snapshot holds. Change it, then `save`."""
        if not (number := self._latest()):
            return {}
        path = self._folder / str(number)
        try:
            models = store.read_card(path, FORMAT_VERSION)["models"]
        except InputError as error:
            raise InputError(
                f"Cannot resume from {path}. {error} Remove it to start anew."
            ) from None
        for model, seeds in store.read_arrays(path).items():
            for seed, arrays in seeds.items():
                models[model][seed]["arrays"] = arrays
        print(f"zoo: resuming from {path}", file=sys.stderr)
        return models

    def save(self) -> None:
        card, arrays = dict[str, Entries](), dict[str, Any]()
        for model, entries in self.models.items():
            card[model] = {seed: entry | {"arrays": None} for seed, entry in entries.items()}
            arrays[model] = {
                seed: each["arrays"] for seed, each in entries.items() if each["arrays"]
            }
        path = self._folder / str(self._latest() + 1)
        with storage.writing(self._folder):
            store.write(path, {"format_version": FORMAT_VERSION, "models": card}, arrays)
        for older in set(self._folder.iterdir()) - {path}:
            shutil.rmtree(older, ignore_errors=True)
        self._last = time.monotonic()

    def _latest(self) -> int:
        return max((int(path.name) for path in self._folder.glob("[0-9]*")), default=0)


def pack(tree: Any) -> dict[str, np.ndarray]:
    """The leaves by number, with random keys as their words."""
    leaves = (jax.random.key_data(x) if _is_key(x) else x for x in jax.tree.leaves(tree))
    return {str(number): np.array(leaf) for number, leaf in enumerate(leaves)}


def unpack(arrays: dict[str, np.ndarray], like: Any) -> Any:
    found, wanted = ({k: x.shape for k, x in each.items()} for each in (arrays, pack(like)))
    if found != wanted:
        raise InputError("The unfinished run does not fit this model. Give another --out.")

    def restored(number: int, old: jax.Array) -> jax.Array:
        new = jax.numpy.array(arrays[str(number)])
        return jax.random.wrap_key_data(new, impl=jax.random.key_impl(old)) if _is_key(old) else new

    leaves, structure = jax.tree.flatten(like)
    return jax.tree.unflatten(structure, [restored(*each) for each in enumerate(leaves)])


def _is_key(x: jax.Array) -> bool:
    return jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
