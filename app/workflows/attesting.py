"""The evidence that a model carries, for the gate and for `--like`."""

from pathlib import Path

from ..ensemble.building import Ensemble
from ..problem.problem import Outline
from ..tracking.evidence import Evidence
from .stage import Stage


def evidence_of(outline: Outline, ensemble: Ensemble) -> Evidence:
    evaluation, hashes = ensemble.evaluation, outline.row_hashes[outline.folds.training]
    return Evidence(outline.rows_fingerprint, evaluation.rows, evaluation.prediction, hashes)


def attest(model_folder: Path, stage: Stage, ensemble: Ensemble) -> None:
    evidence_of(stage.outline, ensemble).save(model_folder)
