"""Checks kernels, repeatability, speed and parity on one GPU, in a single command."""
