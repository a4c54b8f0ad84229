"""The kernels behind `zoo.ops`: Numba in `cpu`, Triton in `gpu`. Each loads on first use."""
