"""Evicts corrupt entries from JAX's persistent compilation cache.

JAX writes an entry in place and never replaces one. After a kill during the write, every later
process would warn and compile that program again.
"""

import contextlib
import functools
from pathlib import Path
from typing import Any

import jax
from jax._src import compilation_cache


@functools.cache
def enable_corrupt_entry_eviction() -> None:
    """Make an unreadable entry a cache miss that JAX then writes again. JAX has no public hook."""
    read_entry = compilation_cache.get_executable_and_time

    def read_or_evict(cache_key: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return read_entry(cache_key, *args, **kwargs)
        except Exception:  # the type depends on the compression library and on the backend
            directory = Path(jax.config.values["jax_compilation_cache_dir"])
            with contextlib.suppress(OSError):
                (directory / f"{cache_key}-cache").unlink()
            return None, None

    compilation_cache.get_executable_and_time = read_or_evict  # type: ignore[assignment]
