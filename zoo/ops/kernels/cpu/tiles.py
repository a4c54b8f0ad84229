"""A small dense product that stays in registers, for kernels to call."""

from collections.abc import Callable
from typing import Any

from numba import uint64
from numba.extending import register_jitable

from zoo.ops.kernels.cpu.lanes import REGISTER, full, load, store

ROWS, COLUMNS = 4, 2 * REGISTER  # of a product in progress: eight registers


def tile_product(width: int) -> Callable:
    def product(a: Any, b: Any, out: Any, column: int, add: bool) -> None:
        """out = a @ b, or out += a @ b, for the rows of `a` and `width` columns from `column`."""
        last = a.shape[0] - 1
        for first in range(0, a.shape[0], ROWS):
            p, q = uint64(first), uint64(min(first + 1, last))  # the last row may be done twice
            r, s = uint64(min(first + 2, last)), uint64(min(first + 3, last))
            w = x = y = z = full(b, 0, width)
            if add:
                w, x = load(out, p, column, width), load(out, q, column, width)
                y, z = load(out, r, column, width), load(out, s, column, width)
            for k in range(uint64(a.shape[1])):
                term = load(b, k, column, width)
                w, x = w + a[p, k] * term, x + a[q, k] * term
                y, z = y + a[r, k] * term, z + a[s, k] * term
            store(out, p, column, w)
            store(out, q, column, x)
            store(out, r, column, y)
            store(out, s, column, z)

    product.__qualname__ += f"_{width}"  # variants must not share a linker symbol
    return register_jitable(product)
