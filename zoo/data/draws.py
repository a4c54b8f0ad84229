"""The sampler's inner loops. They release the interpreter, so they run beside the training."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint32, uint64
from numba.extending import intrinsic

from zoo.numba_cache import compile_njit

# Indices are made unsigned, since Numba would test each signed one for being negative.
_compiled = functools.partial(compile_njit, nogil=True, error_model="numpy")
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = 48  # turns of a loop: enough for a number to arrive from memory


@_compiled
def draw_places(
    firsts: np.ndarray, degrees: np.ndarray, counts: np.ndarray, owners: np.ndarray, seed: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    """From each run of `degrees` places, `counts` of them: all, a subset, or more with repeats.

    Each comes with its run's owner. A run's draws depend only on the seed and on where it starts.
    """
    places, receivers = np.empty(counts.sum(), np.int32), np.empty(counts.sum(), np.int32)
    taken, end = np.zeros(degrees.max() if len(degrees) else 0, np.bool_), uint64(0)
    for run in range(len(firsts)):
        first, degree, count = firsts[run], degrees[run], counts[run]
        start, end, state = end, end + uint64(count), _mix(seed + uint64(first))
        for n in range(count):
            places[start + uint64(n)], receivers[start + uint64(n)] = first + n, owners[run]
        if count > degree:
            for n in range(count):
                places[start + uint64(n)] = first + _below(state, n, degree)
        elif count < degree:  # Floyd's algorithm, which takes no longer at a hub
            for n in range(count):
                top = degree - count + n
                pick = _below(state, n, top + 1)
                pick += (top - pick) * taken[uint64(pick)]
                taken[uint64(pick)], places[start + uint64(n)] = True, first + pick
            for at in range(start, end):
                taken[uint64(places[at] - first)] = False
    return places, receivers


@_compiled
def number_senders(
    known: np.ndarray, senders: np.ndarray, places: np.ndarray, met: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`known` followed by the new nodes among `senders[places]`, and those by their places there.

    `met` is working space: a zero for each node of the graph, before and after.
    """
    nodes, found = np.empty(len(known) + len(places), np.int32), np.empty(len(places), np.int32)
    for n in range(len(known) - 1, -1, -1):
        nodes[n], met[uint64(known[n])] = known[n], n + 1
    for n in range(len(places)):
        _prefetch(senders, places[min(n + _AHEAD, len(places) - 1)])
        found[n] = senders[uint64(places[n])]
    count = uint32(len(known))
    for n in range(len(found)):
        _prefetch(met, found[min(n + _AHEAD, len(found) - 1)])
        node = uint64(found[n])
        is_new = uint32(met[node] == 0)  # arithmetic, since no branch here can be predicted
        nodes[count], count = node, uint32(count + is_new)
        met[node] += is_new * count
        found[n] = met[node] - 1
    for n in range(count):
        met[uint64(nodes[n])] = 0
    return nodes[:count], found


@_compiled
def lay_out(nodes: np.ndarray, ends: np.ndarray, type_ends: np.ndarray, rows: np.ndarray) -> Any:
    """Each node's row: the next that `rows` has for its hop and type. `rows` moves on."""
    row_of, start = np.empty(len(nodes), np.int32), 0
    for hop, end in enumerate(ends):
        if len(type_ends) == 1:
            row_of[start:end] = np.arange(rows[hop, 0], rows[hop, 0] + end - start)
            rows[hop, 0] += end - start
        else:
            for n in range(start, end):
                kind = np.searchsorted(type_ends, nodes[n], "right")
                row_of[n] = rows[hop, kind]
                rows[hop, kind] += 1
        start = end
    return row_of


@_compiled
def gather(table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`table[places]`, for vectors. NumPy would first widen the places."""
    out = np.empty(len(places), table.dtype)
    for n in range(len(places)):
        out[n] = table[uint64(places[n])]
    return out


@_compiled
def scatter(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> np.ndarray:
    for n in range(len(places)):
        out[uint64(places[n])] = values[n]
    return out


@intrinsic
def _prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start to load `array[place]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        address = builder.bitcast(builder.gep(data, [args[1]]), byte)
        builder.call(function, [address, word(0), word(3), word(1)])

    return types.void(array, types.int64), generate


@_compiled
def _below(state: np.uint64, turn: int, limit: int) -> int:
    word = uint32(_mix(state + uint64(turn + 1) * _GOLDEN) >> uint64(32))
    return np.int64((uint64(word) * uint64(limit)) >> uint64(32))  # type: ignore[return-value]


@_compiled
def _mix(x: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> uint64(27))) * uint64(0x94D049BB133111EB)
    return x ^ (x >> uint64(31))
