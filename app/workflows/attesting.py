"""The evidence that a model carries, for the gate and for `--like`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..ensemble.building import Ensemble
from ..model.model import Model
from ..problem.problem import Outline
from ..tracking.evidence import Evidence
from ..tracking.probes import Probe
from ..tracking.registry import CHAMPION, Registry
from ..tracking.revisions import Revision
from .pairing import Contender, duel, share_folds
from .stage import Stage

# The champion predicts inside the user's --time, so a slow one gets only a sample of the rows.
_SECONDS_FOR_THE_CHAMPION = 1.0
_FEWEST_ROWS_SAMPLED = 2_000
_log = logging.getLogger(__name__)


def seconds_to_attest(revision: Revision) -> float:
    """At most: fetching the champion takes about as long as predicting with it."""
    return 0 if revision.uploads_table else 2 * _SECONDS_FOR_THE_CHAMPION


def evidence_of(outline: Outline, ensemble: Ensemble) -> Evidence:
    evaluation, hashes = ensemble.evaluation, outline.row_hashes[outline.folds.training]
    return Evidence(outline.rows_fingerprint, evaluation.rows, evaluation.prediction, hashes)


def attest(model_folder: Path, stage: Stage, ensemble: Ensemble) -> None:
    evidence_of(stage.outline, ensemble).save(model_folder)
    with _optional("probe rows"):
        _probe(stage.model(ensemble)).save(model_folder)
    with _optional("the champion's predictions"):
        _record_duel(Contender("", model_folder), stage, ensemble)


@contextmanager
def _optional(what: str) -> Iterator[None]:
    """A model is worth registering without it. `promote` says what it then lacks."""
    try:
        yield
    except Exception:
        _log.warning("Could not record %s", what, exc_info=True)


def _probe(model: Model) -> Probe:
    try:
        return Probe.of(model)
    except ValueError:  # A user's transformer may never have met a gap.
        return Probe.of(model, gaps=False)


def _record_duel(challenger: Contender, stage: Stage, ensemble: Ensemble) -> None:
    """Only where `promote` could not fetch the table from MLflow and work this out itself."""
    experiment = stage.revision.experiment
    if stage.revision.uploads_table:
        return
    registry = Registry(experiment.tracker, experiment.model_name)
    if CHAMPION not in registry.aliases() or not (version := registry.find(CHAMPION)).is_ours:
        return
    champion = Contender(str(version.run_id), registry.folder(version))
    if not share_folds(champion.evidence, challenger.evidence):
        rows = _affordable_rows(stage, ensemble)
        duel(champion, challenger, stage.outline, stage.features, rows).save(challenger.folder)


def _affordable_rows(stage: Stage, ensemble: Ensemble) -> int:
    """Taking the champion to be about as quick as the challenger's members are."""
    results = (stage.chosen[key].trial.result for key in ensemble.blend.members)
    per_row = sum(result.batch_row_ms for result in results) / 1000
    return max(round(_SECONDS_FOR_THE_CHAMPION / max(per_row, 1e-6)), _FEWEST_ROWS_SAMPLED)
