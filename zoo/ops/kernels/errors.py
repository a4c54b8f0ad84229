"""Why a kernel does not run, so that its op falls back on plain JAX."""


class KernelNotApplicable(Exception):
    """XLA's form is the better one for these shapes or dtypes."""


class KernelCompilationError(Exception):
    """Triton could not compile a kernel for these shapes or dtypes."""
