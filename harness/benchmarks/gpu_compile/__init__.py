"""Training steps compiled for an H100 by XLA's GPU compiler, on a machine without a GPU."""
