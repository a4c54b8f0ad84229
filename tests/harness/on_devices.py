"""Runs `zoo train` lines, in a process that a test has given some devices or a cluster."""

import sys

from harness import environment, hosts
from harness.cli import main

environment.compile_hastily()
first, *rest = sys.argv[1:]
status = main(first.split())
hosts.join = lambda *_: None  # a process joins only once
sys.exit(status or max(main(line.split()) for line in rest))
