"""Sizes past which a table is refused, all well above what models can be tuned on."""

from .errors import StackyardError

MOST_CLASSES = 1_000
MOST_COLUMNS = 20_000
MOST_SPLITS = 400  # A trial's fold scores must fit one MLflow tag.
MOST_ROW_BYTES = 16 * 2**20
MEMORY_SHARE = 0.5
BYTES_PER_OBJECT = 64
"""What a cell costs where each is a Python object."""


def check_width(columns: int, source: str) -> None:
    if columns > MOST_COLUMNS:
        raise StackyardError(
            f"{source} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Keep fewer, or pass a sparse matrix from Python."
        )


def check_memory(needed_bytes: int, source: str) -> None:
    import psutil

    allowed = psutil.virtual_memory().total * MEMORY_SHARE
    if needed_bytes > allowed:
        raise StackyardError(
            f"{source} needs more than {allowed / 2**30:.1f} GB, which is {MEMORY_SHARE:.0%} of "
            "this machine's memory. Use fewer rows or columns, or a larger machine."
        )
