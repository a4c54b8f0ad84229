"""Makes programs for CPU use the forms of the ops that another platform gets."""

from zoo.ops.primitive import Op


def lower_cpu_programs_as(platform):
    run_on = Op._run_on
    Op._run_on = lambda op, actual, *rest: run_on(
        op, platform if actual == "cpu" else actual, *rest
    )
