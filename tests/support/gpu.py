"""For the tests that compile GPU kernels."""

import importlib.util
import re

import pytest

needs_triton = pytest.mark.skipif(
    importlib.util.find_spec("triton") is None, reason="needs the gpu-compile extra"
)


def list_kernel_names(stablehlo):
    return set(re.findall(r"\.entry zoo_(\w+)_[0-9a-f]{8}\(", stablehlo))
