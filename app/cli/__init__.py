"""The command line. A command parses, calls one workflow, and prints."""

import time

STARTED = time.monotonic()
"""`--time` counts from here, before anything slow is imported."""


def main() -> None:
    try:
        from .program import run_program
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    run_program()
