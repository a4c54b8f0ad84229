"""Numba's disk cache with checksums: a corrupt file is a cache miss, and is written again.

Numba itself raises on a truncated file, and executes machine code that has been modified.
"""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, ccallback

from zoo.cache import append_checksum, has_valid_checksum


class _VerifiedFiles(caching.IndexDataCacheFile):
    def _load_index(self) -> dict[Any, str]:
        return super()._load_index() if has_valid_checksum(Path(self._index_path)) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if has_valid_checksum(Path(self._data_path(name))) else None

    @contextlib.contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[Any]:
        with super()._open_for_write(filepath) as file:
            yield file
            file.flush()
            append_checksum(Path(file.name))


class _VerifiedCache(caching.FunctionCache):
    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _VerifiedFiles(self.cache_path, self._impl.filename_base, source_stamp)


def compile_njit(function: Callable, **options: Any) -> Any:
    """Apply `numba.njit(cache=True)`, with verified cache files.

    Args:
        function: The function to compile on its first call.
        **options: Options of `numba.njit`.

    Returns:
        Numba's dispatcher.
    """
    dispatcher = numba.njit(**options)(function)
    dispatcher._cache = _VerifiedCache(function)
    return dispatcher


def compile_cfunc(function: Callable, signature: Any, **options: Any) -> Any:
    """Apply `numba.cfunc(cache=True)`, with verified cache files.

    Args:
        function: The function to compile now.
        signature: Its Numba signature.
        **options: Options of `numba.cfunc`.

    Returns:
        The compiled C callback.
    """
    callback: Any = ccallback.CFunc(function, (signature.args, signature.return_type), {}, options)
    callback._cache = _VerifiedCache(function)
    callback.compile()
    return callback
