"""Data parallelism on `jax.sharding`: each device has all the weights, and a part of each batch."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import mlir
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from harness.runtime.compilation import jit_reproducibly
from zoo.data.feeding import Parts
from zoo.ops import BATCH_AXIS

_SAME, _DIVIDED = PartitionSpec(), PartitionSpec(BATCH_AXIS)


class Team:
    """The devices that train, in all processes. With only one, nothing here changes anything."""

    def __init__(self, devices: Sequence[Any] | None = None) -> None:
        self.devices = list(devices or jax.devices())
        own = (
            n for n, each in enumerate(self.devices) if each.process_index == jax.process_index()
        )
        self.parts = Parts(len(self.devices), tuple(own))
        self._mesh, self._alone = Mesh(np.array(self.devices), BATCH_AXIS), len(self.devices) == 1

    def parallel(self, steps: Callable) -> Callable:
        """`steps(progress, same, divided)` gives a progress and a loss, alike on all devices."""
        if not self._alone:
            if jax.__version_info__ < (0, 12, 2):  # whose own form fails under `shard_map`
                mlir.register_lowering(jax.lax.mulhi_p, mlir.lower_fun(high_half, False))
            specs: dict[str, Any] = {"in_specs": (_SAME, _SAME, _DIVIDED), "out_specs": _SAME}
            # Unchecked, the step averages its gradients once, in float32. `check_vma` would sum
            # them at each use of a parameter, in bfloat16 under mixed precision.
            steps = jax.shard_map(steps, mesh=self._mesh, check_vma=False, **specs)
        return jit_reproducibly(steps, donate_argnums=0)

    def same(self, tree: Any) -> Any:
        """A copy on every device. Every process gives the same."""
        return self._place([tree] * len(self.parts.own), _SAME)

    def divided(self, parts: Sequence[Any]) -> Any:
        """Each of this process's devices gets its part. They are joined along their first axis."""
        return self._place(parts, _DIVIDED)

    def local(self, tree: Any) -> Any:
        """What is the same on every device, on one of this process's alone."""
        return tree if self._alone else jax.tree.map(lambda x: x.addressable_data(0), tree)

    def _place(self, trees: Sequence[Any], spec: PartitionSpec) -> Any:
        if self._alone:
            return trees[0]
        sharding, own = NamedSharding(self._mesh, spec), [self.devices[n] for n in self.parts.own]

        def join(*arrays: jax.Array) -> jax.Array:
            shape = arrays[0].shape
            shape = shape if spec == _SAME else (shape[0] * len(self.devices), *shape[1:])
            return jax.make_array_from_single_device_arrays(shape, sharding, list(arrays))

        return jax.tree.map(join, *map(jax.device_put, trees, own))


def high_half(x: jax.Array, y: jax.Array) -> jax.Array:
    """`jax.lax.mulhi`, which Philox keys need, by long multiplication."""
    half, unsigned = 4 * x.dtype.itemsize, f"u{x.dtype.itemsize}"
    (a, b), (c, d) = (
        jnp.divmod(each.view(unsigned), np.array(1 << half, unsigned)) for each in (x, y)
    )
    middle = a * d + (b * d >> half)
    high = a * c + (middle >> half) + ((b * c + (middle << half >> half)) >> half)
    return high.view(x.dtype) - jnp.where(x < 0, y, 0) - jnp.where(y < 0, x, 0)
