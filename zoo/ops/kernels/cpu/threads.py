"""Runs the chunks of a kernel on XLA's own thread pool, so that no second pool fights for cores.

The calling thread takes chunks too, and waits only for chunks that have started. So a busy pool
delays nothing and cannot deadlock. A helper may start after the call is over, which is why the
job lives on the heap, and whoever lets go of it last frees it.
"""

from typing import Any

from numba import types
from numba.extending import register_jitable

from zoo.ops.kernels.cpu import abi
from zoo.ops.kernels.cpu.abi import fetch_add, invoke, peek, poke, struct, symbol

_KERNEL, _FRAME, _CHUNKS, _STARTED, _FINISHED, _HOLDERS = range(6)
_malloc = types.ExternalFunction("malloc", types.int64(types.int64))
_free = types.ExternalFunction("free", types.void(types.int64))


@register_jitable
def _release(job: int) -> None:
    if fetch_add(job, _HOLDERS, -1) == 1:
        _free(job)


def work(job: int) -> int:
    """Take chunks until none is left, then let go of the job."""
    chunk, chunks = fetch_add(job, _STARTED, 1), peek(job, _CHUNKS)
    while chunk < chunks:
        invoke(peek(job, _KERNEL), (peek(job, _FRAME), chunk, chunks))
        fetch_add(job, _FINISHED, 1)
        chunk = fetch_add(job, _STARTED, 1)
    _release(job)
    return 0


@register_jitable
def _ask(api: int, function: int, arguments: int) -> bool:
    error = invoke(peek(api, function), (arguments,))
    if error:
        invoke(peek(api, abi.API_DESTROY_ERROR), (struct((error,)),))
    return error == 0


def launch(frame: int, kernel: int) -> int:
    """Answer one call from XLA: either its query for our version, or a run of `kernel`."""
    extension = peek(frame, abi.EXTENSION)
    if extension and peek(extension, abi.EXTENSION_TYPE) & 0xFFFFFFFF == abi.METADATA_QUERY:
        poke(peek(extension, abi.EXTENSION_METADATA), abi.METADATA_VERSION, abi.VERSION)
        return 0

    api, context = peek(frame, abi.FRAME_API), peek(frame, abi.FRAME_CONTEXT)
    chunks = peek(peek(peek(peek(frame, abi.FRAME_ATTRIBUTES), 0), abi.SCALAR_VALUE), 0)
    threads = struct((1,)) + 16  # the address of a 1, which stays if XLA has no pool
    if chunks > 1:
        _ask(api, abi.API_COUNT_THREADS, struct((context, threads)))
    helpers = max(min(peek(threads, 0), chunks) - 1, 0)

    job = _malloc(8 * 6)
    for offset, word in enumerate((kernel, frame, chunks, 0, 0, helpers + 2)):
        poke(job, offset, word)
    for _ in range(helpers):
        if not _ask(api, abi.API_SCHEDULE, struct((context, symbol("zoo_work"), job))):
            _release(job)
    invoke(symbol("zoo_work"), (job,))
    while peek(job, _FINISHED) < chunks:
        pass
    _release(job)
    return 0


@register_jitable
def share(starts: Any, chunk: int, chunks: int) -> tuple[int, int]:
    """The rows of one chunk. Chunks hold equal numbers of rows plus edges, so hubs spread out.

    A row is never split, so results do not depend on the number of threads.
    """
    return _first_row(starts, chunk, chunks), _first_row(starts, chunk + 1, chunks)


@register_jitable
def _first_row(starts: Any, chunk: int, chunks: int) -> int:
    low, high = 0, len(starts) - 1
    target = (starts[high] + high) * chunk // chunks
    while low < high:
        middle = (low + high) // 2
        if starts[middle] + middle < target:
            low = middle + 1
        else:
            high = middle
    return low
