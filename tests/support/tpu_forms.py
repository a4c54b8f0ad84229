"""A pytest plugin that runs the ops' forms for TPU, in programs for CPU."""

from tests.support.platforms import lower_cpu_programs_as

lower_cpu_programs_as("tpu")
