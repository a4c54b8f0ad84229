"""The Triton kernels behind `zoo.ops` on CUDA. `zoo.ops.gpu_dispatch` imports each on first use.

No kernel uses an atomic operation, so each returns the same bits on every run.
"""
