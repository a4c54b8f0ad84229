"""Whether a step fits the device, known before it runs."""

from pathlib import Path
from typing import Any

import jax
import psutil

from harness import cgroups
from zoo.configs import Config, StackConfig
from zoo.errors import InputError

_CGROUP = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_ROWS_PER_TARGET = 600  # in a sampled batch that is sure to be small


class TooLarge(InputError):
    """Whoever knows the settings adds which to change."""


def require(needed: int, what: str) -> None:
    if needed > (free := free_memory()):
        sizes = f"{needed / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB are free"
        raise TooLarge(f"{what} needs {sizes}.")


def compile_if_it_fits(function: Any, arguments: tuple[Any, ...], what: str) -> None:
    used = function.lower(*arguments).compile().memory_analysis()
    unplaced = (x for x in jax.tree.leaves(arguments) if not isinstance(x, jax.Array))
    inputs = sum(getattr(x, "nbytes", 0) for x in unplaced)
    require(used.temp_size_in_bytes + used.output_size_in_bytes + inputs, what)


def free_memory() -> int:
    """Bytes, on the device that trains; on CPU, within the limit of every enclosing cgroup."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_limit"] - stats["bytes_in_use"]
    free = psutil.virtual_memory().available
    for limit in cgroups.read_memory_limits(_CGROUP, _CGROUP_MEMBERSHIP):
        process = psutil.Process().memory_info()
        # Some sandboxes report a limit but no usage.
        used_bytes = max(limit.used_bytes, process.rss - getattr(process, "shared", 0))
        free = min(free, limit.limit_bytes - used_bytes)
    return max(free, 0)


def remedy(config: Config, level: str, sampled: bool) -> str:
    if level != "node" or not isinstance(config, StackConfig):
        batches = "batch_size or " * (level in ("graph", "triple"))
        return f"Lower {batches}hidden{' or, for diffpool, cluster_ratio' * (level == 'graph')}."
    if sampled:
        return "Lower batch_size, fanout or hidden."
    if obstacle := config.sampling_obstacle:
        return (
            f"This model cannot sample neighbours, since {obstacle}. "
            "Lower hidden, or train sage, gcn or gat with --set fanout=10,25."
        )
    each = max(int(_ROWS_PER_TARGET ** (1 / config.layers)) - 1, 1)
    fanout = {1: "25", 2: "10,25"}.get(config.layers, each)
    return f"Sample neighbours instead: add --set fanout={fanout}"
