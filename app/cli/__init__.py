"""The command line. A command parses, calls one workflow, and prints."""

import time

STARTED = time.monotonic()
"""`--time` counts from here, before anything slow is imported."""


def main() -> None:
    from .program import run_program

    run_program()
