"""What the loaders share: working ahead of the device, and dividing a batch among devices."""

import collections
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

_ALIGNMENT = 64  # bytes; on CPU, JAX copies an array that starts anywhere else


class Parts(NamedTuple):
    """Into how many parts each batch is divided, and which of them this process prepares."""

    count: int = 1  # type: ignore[assignment]
    own: tuple[int, ...] = (0,)


WHOLE = Parts()


def ahead(work: Callable, jobs: Iterable[Any], threads: int = 1) -> Iterator[Any]:
    """`work(*job)` for each job, in order, while threads work on the next ones."""
    started = collections.deque[Future]()
    with ThreadPoolExecutor(threads) as pool:
        for job in jobs:
            started.append(pool.submit(work, *job))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)
