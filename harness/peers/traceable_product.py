"""PyG's sparse product as an operator, so that `torch.compile` needs no graph break for it."""

from typing import Any

import numpy as np
import torch

from harness.peers.torch_nets import Product


def build_product(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Product:
    """Build the CSR product that `EdgeIndex.matmul` calls on CUDA, with both formats cached.

    Args:
        rows: The row of each entry, sorted.
        columns: The column of each entry.
        shape: The matrix's shape.

    Returns:
        A function of the entries' values (None for ones) and a dense matrix. It is differentiable
        in the dense matrix only.
    """
    order = np.argsort(columns, kind="stable")
    row_offsets = np.searchsorted(rows, np.arange(shape[0] + 1))
    column_offsets = np.searchsorted(columns[order], np.arange(shape[1] + 1))
    arrays = (row_offsets, columns, column_offsets, rows[order], order)
    indices = [torch.as_tensor(array.astype(np.int32)) for array in arrays]
    ones = torch.ones(len(rows))
    return lambda values, x: _Product.apply(x, ones if values is None else values, *indices)


@torch.library.custom_op("peers::multiply_csr", mutates_args=())
def _multiply_csr(
    offsets: torch.Tensor, columns: torch.Tensor, values: torch.Tensor, x: torch.Tensor
) -> torch.Tensor:
    shape = (len(offsets) - 1, len(x))
    matrix = torch.sparse_csr_tensor(offsets, columns, values, shape, device=x.device)
    return (matrix @ x).contiguous()


@_multiply_csr.register_fake
def _allocate_result(offsets: Any, columns: Any, values: Any, x: Any) -> Any:
    return x.new_empty(offsets.shape[0] - 1, x.shape[1])


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        x: Any,
        values: Any,
        offsets: Any,
        columns: Any,
        column_offsets: Any,
        rows: Any,
        order: Any,
    ) -> Any:
        context.save_for_backward(values, column_offsets, rows, order)
        return _multiply_csr(offsets, columns, values, x)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        values, offsets, rows, order = context.saved_tensors
        return _multiply_csr(offsets, rows, values[order], gradient), *[None] * 6
