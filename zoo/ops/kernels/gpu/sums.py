"""The weighted sum over neighbours, with heads."""

import jax
import triton
import triton.language as tl

from zoo.ops.kernels.errors import KernelNotApplicable
from zoo.ops.kernels.gpu.monoids import SUM
from zoo.ops.kernels.gpu.rows import Accumulator, Reduction, load_nothing, reduce_rows, store_state
from zoo.ops.kernels.gpu.tiles import Tuning, choose_tile, get_type, load_scalars, load_vectors
from zoo.ops.kernels.protocols import IndexedEdges

TUNING = Tuning()


def weighted_sum(edges: IndexedEdges, x: jax.Array, *weights: jax.Array) -> list[jax.Array]:
    """Σⱼ wᵢⱼ xⱼ, for `x` of shape (sender, head, feature) and `weights` of shape (edge, head)."""
    if edges.is_gather:  # XLA fuses a gather into whatever reads it
        raise KernelNotApplicable
    tile = choose_tile(x, TUNING)
    return reduce_rows(_SUM, edges, tile, (x, *weights), [get_type(x, edges.n_receivers)])


@triton.jit
def load_message(
    operands: tl.tuple, _: tl.tensor, sender: tl.tuple, edge: tl.tuple, spec: tl.constexpr
) -> tl.tuple:
    message = load_vectors(operands[0], sender, spec)
    if len(operands) > 1:
        message *= load_scalars(operands[1], edge, spec)
    return [message]


_SUM = Reduction("sum", SUM, (Accumulator(True),), load_nothing, load_message, store_state)
