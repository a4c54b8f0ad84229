"""Huge pages for large results, as NumPy asks for its own arrays.

XLA takes a program's working memory from the system anew on every call, in one piece. Touching
that in pages of 4 KiB can take as long as the whole step.
"""

import mmap
from typing import Any

from llvmlite import ir
from numba.core import cgutils

_HUGE_PAGE = 2**21
_REACH = 8  # a result lies among XLA's other arrays, so the advice covers so many on each side
_WORD, _INT = ir.IntType(64), ir.IntType(32)


def advise(builder: Any, address: Any, size: Any) -> None:
    """Emit the request. It changes no contents, and skips addresses that are not mapped."""
    if not hasattr(mmap, "MADV_HUGEPAGE"):  # only Linux has it
        return
    with builder.if_then(builder.icmp_unsigned(">=", size, _WORD(_HUGE_PAGE))):
        first = builder.sub(address, builder.mul(size, _WORD(_REACH)))
        span = builder.and_(first, _WORD(-_HUGE_PAGE)), builder.mul(size, _WORD(2 * _REACH + 1))
        kind = ir.FunctionType(_INT, [_WORD, _WORD, _INT])
        madvise = cgutils.get_or_insert_function(builder.module, kind, "madvise")
        builder.call(madvise, [*span, _INT(mmap.MADV_HUGEPAGE)])
