"""The products that skip zeros still propagate NaN, as a dense product does."""

import jax
import numpy as np
import pytest

from zoo import ops


@pytest.mark.parametrize("operand", ["kernel", "cotangent", "x"])
def test_project_propagates_nan_through_zeros(operand):
    random = np.random.default_rng(0)
    shapes = {"x": (1024, 64), "kernel": (64, 96), "cotangent": (1024, 96)}
    arrays = {name: random.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    sparse_name = "cotangent" if operand == "x" else "x"
    arrays[sparse_name] *= random.random(shapes[sparse_name]) < 0.05
    arrays[operand][5, -3] = np.nan
    x, kernel, cotangent = arrays.values()

    @jax.jit
    def compute_products(x, kernel, cotangent):
        output, pull_back = jax.vjp(ops.project, x, kernel)
        return output, *pull_back(cotangent)

    expected = (x @ kernel, cotangent @ kernel.T, x.T @ cotangent)
    for actual, reference in zip(compute_products(x, kernel, cotangent), expected, strict=True):
        np.testing.assert_allclose(actual, reference, atol=1e-3, equal_nan=True)
