"""Runs transformation_cases.py in a process with two CPU devices.

Its whole crossing takes hours, so no `make` target runs it:
`JAX_NUM_CPU_DEVICES=2 pytest -m exhaustive tests/ops/transformation_cases.py`.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.gpu import needs_triton


def run_cases(*options):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
    result = subprocess.run(
        [*command, "tests/ops/transformation_cases.py"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-2000:]


@pytest.mark.slow
def test_cpu_kernels_match_reference_under_transformations():
    run_cases("-m", "not exhaustive")


@needs_triton
@pytest.mark.exhaustive
def test_gpu_kernels_match_reference_under_shard_map():
    run_cases("-m", "", "-p", "tests.support.interpreter", "-k", "test_op and first-shard_map-grad")
