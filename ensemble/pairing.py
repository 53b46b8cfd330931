"""Pair each OOF file with the file of the same model's test predictions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from ..problem.errors import StackyardError, listed

_SUFFIX = re.compile(
    r"(?i)(?:\.(?:csv|tsv|txt|parquet|pq|xlsx|jsonl|ndjson|npy|gz|bz2|xz|zst|zip))+$"
)
_TEST_WORDS = ("sub", "test", "submission", "pred", "preds")


@dataclass(frozen=True)
class Pair:
    name: str
    oof: Path
    test: Path | None


def _stem(path: Path) -> str:
    return _SUFFIX.sub("", path.name)


def pair_files(oof: Sequence[str | Path], tests: Sequence[Path], need_tests: bool) -> list[Pair]:
    if not oof:
        raise StackyardError("Name at least one OOF file.")
    if tests and len(tests) != len(oof):
        raise StackyardError(
            f"There are {len(oof)} OOF files and {len(tests)} test files. Give one for each."
        )
    given = [_split_pair(str(entry)) for entry in oof]
    paths = [path for path, _ in given]
    resolved, stems = [path.resolve() for path in paths], list(map(_stem, paths))
    pairs = []
    for at, (path, test) in enumerate(given):
        if not path.is_file():
            raise StackyardError(f"There is no file {path}.")
        if resolved.index(resolved[at]) < at:
            raise StackyardError(f"{path} is named twice. Name each OOF file once.")
        test = tests[at] if tests else test
        if test is None and need_tests:
            test = _find_test(path)
        pairs.append(Pair(stems[at] if stems.count(stems[at]) == 1 else str(path), path, test))
    return pairs


def _split_pair(entry: str) -> tuple[Path, Path | None]:
    """A name such as `oof_lr=0.1.csv` is one file."""
    for sign in re.finditer("=", entry):
        if Path(entry[: sign.start()]).is_file() and not Path(entry).is_file():
            return Path(entry[: sign.start()]), Path(entry[sign.end() :])
    return Path(entry), None


def _find_test(oof: Path) -> Path:
    stem = _stem(oof).lower()
    # The word may also be part of the model's name, as in oof_proof.
    places = [(stem[: at.start()], stem[at.end() :]) for at in re.finditer("oof", stem)][::-1]
    beside = sorted(path for path in oof.parent.iterdir() if _SUFFIX.search(path.name))
    places.sort(key=lambda place: place[0][-1:].isalpha() + place[1][:1].isalpha())
    for (before, after), word in product(places, _TEST_WORDS):
        matches = [path for path in beside if _stem(path).lower() == before + word + after]
        matches = [path for path in matches if path.suffix == oof.suffix] or matches
        if len(matches) > 1:
            raise StackyardError(f"{oof} could pair with {listed(matches)}. Write {oof}=FILE.")
        if matches:
            return matches[0]
    names = " or ".join(word.join(place) for place in places[:1] for word in _TEST_WORDS[:2])
    looked = f"there is no {names} beside it" if places else "its name does not hold 'oof'"
    raise StackyardError(
        f"Found no test predictions for {oof}: {looked}. Write the pair as {oof}=FILE."
    )
