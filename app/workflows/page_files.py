"""Where an HTML page goes."""

from pathlib import Path

from ..problem.errors import StackyardError


def check_page_path(out: Path) -> None:
    """The suffix also keeps a page from overwriting a table."""
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise StackyardError(f"--out {out} must name a file that ends in .html.")


def write_page(html: str, out: Path) -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(html, encoding="utf-8")
    except OSError as error:
        raise StackyardError(
            f"Cannot write {out}: {error.strerror}. Name another --out."
        ) from error
