"""Failures that are not the fault of the input."""


class RunFailed(RuntimeError):
    """Training went wrong, as when the loss is no longer a finite number."""
