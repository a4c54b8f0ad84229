"""The `zoo` command. Exit status: 0 on success, 1 if a run or check failed, 2 for bad input."""

import contextlib
import io
import json
import os
import sys
from collections.abc import Iterator, Sequence

from harness import startup
from harness.cli.arguments import parse
from harness.errors import RunFailed
from harness.report.outcomes import show
from zoo.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    startup.collect_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may be cp1252 or ASCII
    try:
        arguments = parse(argv)
        from harness.cli import commands  # here, so that --help is instant

        with _others_to_stderr():
            result = commands.COMMANDS[arguments.command](arguments)
    except (InputError, OSError, RunFailed) as error:
        print(f"zoo: {error}", file=sys.stderr)
        return 1 if isinstance(error, RunFailed) else 2
    except KeyboardInterrupt:
        print("zoo: interrupted", file=sys.stderr)
        return 130
    if arguments.json:
        print(json.dumps(result.value, indent=1))
    else:
        show(result.display)
    return 0 if result.ok else 1


@contextlib.contextmanager
def _others_to_stderr() -> Iterator[None]:
    """A user's own model may print, and between processes JAX's Gloo does."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
