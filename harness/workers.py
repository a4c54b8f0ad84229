"""Processes that share out the cores. Compiling takes one core, so a suite runs several cells."""

import contextlib
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from typing import Any

import jax
import numpy as np
import psutil

from harness import environment, memory, startup
from harness.errors import RunFailed

_MOST = 8
_JOBS_EACH = 8  # fewer would not repay a worker's start
_BYTES_EACH = 2**31


def usual_count(jobs: int) -> int:
    """One on an accelerator, where workers would slow each other's steps."""
    if jax.default_backend() != "cpu":
        return 1
    room = memory.free_memory() // _BYTES_EACH
    return max(min(len(_cores()), jobs // _JOBS_EACH, room, _MOST), 1)


def results(jobs: Sequence[Callable], count: int, hasty: bool) -> Iterator[tuple[int, Any]]:
    """Each job's place and result, as they finish. `hasty` workers compile without optimising."""
    if count == 1 or not jobs:
        yield from enumerate(job() for job in jobs)
        return
    context, cores = multiprocessing.get_context("spawn"), _cores()
    shares = context.SimpleQueue()
    for share in np.array_split(np.resize(cores, max(len(cores), count)), count):
        shares.put(share.tolist())
    pool = ProcessPoolExecutor(count, context, _begin, (shares, hasty))
    try:
        places = {pool.submit(job): place for place, job in enumerate(jobs)}
        yield from ((places[future], future.result()) for future in as_completed(places))
    except BrokenExecutor:
        raise RunFailed("A worker was killed. Run again to resume, with --jobs 1.") from None
    except BaseException:
        for worker in multiprocessing.active_children():
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> list[int]:
    with contextlib.suppress(AttributeError):  # macOS
        return psutil.Process().cpu_affinity()
    return list(range(os.cpu_count() or 1))


def _begin(shares: Any, hasty: bool) -> None:
    with contextlib.suppress(AttributeError):
        psutil.Process().cpu_affinity(shares.get())  # XLA sizes its thread pool by this
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # all share the card
    startup.collect_rarely()
    environment.keep_compiled_programs()
    if hasty:
        environment.compile_hastily()
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """An orphan would keep its run's folder locked."""
    parent: Any = multiprocessing.parent_process()
    parent.join()
    os._exit(1)
