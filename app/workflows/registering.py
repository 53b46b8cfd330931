"""Logging an ensemble as a run, and registering its model as the next version."""

import json
import logging
import re
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..ensemble.building import Ensemble
from ..reports.formats import number, signed
from ..studies.ledger import Ledger
from ..tracking.datasets import log_dataset
from ..tracking.packaging import MODEL_FOLDER, package_model
from ..tracking.registry import MEMBERS, METHOD, METRIC, REVISION_LABEL, SCORE, Registry, Version
from ..tracking.runs import NOTE, REVISION, Run
from .attesting import attest
from .stage import Stage
from .summaries import MemberSummary, Summary

RECORD = "ensemble.json"
REPORT = "report.html"
_LONGEST_DESCRIPTION = 5_000
_ROWS_IN_A_QUICK_REPORT = 50_000
_MARKUP = re.compile(r"[\\`*\[\]<>|~&]|\b_+|_+\b")
_logger = logging.getLogger(__name__)


def register(ledger: Ledger, stage: Stage, ensemble: Ensemble, summary: Summary) -> Summary:
    experiment = stage.revision.experiment
    registry = Registry(experiment.tracker, experiment.model_name)
    registry.check_usable()
    with tempfile.TemporaryDirectory(dir=experiment.tracker.scratch) as name:
        folder = Path(name)
        _write_files(folder, stage, ensemble, summary)
        run = experiment.start_run("ensemble", "ensemble", stage.revision.tags)
        description = _describe(run, stage, ensemble, summary)
        try:
            _log(run, stage, summary, description)
            run.upload(*folder.iterdir())
        except Exception:
            run.end("FAILED")
            raise
    run.end()
    with ledger.database.lock(f"model {registry.name}"):
        version = registry.register(run, description, _version_tags(stage, summary))
    run.rename(f"ensemble-v{version.number}")
    try:
        _log_quick_report(run, stage, ensemble, summary, version)
    except Exception:  # The model is registered, and no trouble with a chart may hide that.
        _logger.exception("The report could not be written")
        note = "The run has no report yet. `stackyard report` writes one, or says what is wrong."
        summary = replace(summary, notes=(*summary.notes, note))
    return replace(summary, version=version.number, model_uri=version.uri, run_id=run.id)


def recorded_members(run: Run) -> list[MemberSummary]:
    record = json.loads(run.fetch(RECORD).read_bytes())
    return [MemberSummary(**member) for member in record["members"]]


def _write_files(folder: Path, stage: Stage, ensemble: Ensemble, summary: Summary) -> None:
    package_model(stage.model(ensemble), folder / MODEL_FOLDER)
    attest(folder / MODEL_FOLDER, stage, ensemble)
    (folder / RECORD).write_text(json.dumps(_record(ensemble, summary), indent=2))


def _record(ensemble: Ensemble, summary: Summary) -> dict[str, Any]:
    record = asdict(summary) | {
        "fold_scores": ensemble.evaluation.fold_scores,
        "methods_tried": [asdict(tried) for tried in ensemble.comparison],
        "steps": [asdict(step) for step in ensemble.steps],
    }
    del record["tracking_uri"]
    return record


def log_report(run: Run, html: str) -> None:
    """It replaces the run's earlier report."""
    path = Path(tempfile.mkdtemp(dir=run.tracker.scratch), REPORT)
    path.write_text(html, encoding="utf-8")
    run.upload(path)


def _log_quick_report(
    run: Run, stage: Stage, ensemble: Ensemble, summary: Summary, version: Version
) -> None:
    """Only from what is in memory, since it is written within the user's `--time`."""
    from ..reports.answer import Answer
    from ..reports.report import Findings, cross_fitted_outcomes, report_page
    from ..reports.search import History

    trials = [each.trial for each in stage.finished if each.trial.revision is stage.revision]
    rows, prediction = ensemble.evaluation.rows, ensemble.evaluation.prediction
    findings = Findings(
        History(stage.revision, trials),
        stage.outline.schema,
        Answer.of(_record(ensemble, summary), version),
        cross_fitted_outcomes(stage.outline.labels, rows, prediction, _ROWS_IN_A_QUICK_REPORT),
        omissions=(
            "This is the quick report, written at registration. The command stackyard report adds "
            "the ensemble's score over time, parameter importance, the correlation between "
            "members' errors and permutation importance.",
        ),
    )
    log_report(run, report_page(findings).html())


def _log(run: Run, stage: Stage, summary: Summary, description: str) -> None:
    run.log(
        params={
            "method": summary.method,
            "members": len(summary.members),
            "metric": summary.metric,
            "scored_on": summary.scored_on,
        },
        metrics={
            "score": summary.score,
            "score_low": summary.interval[0],
            "score_high": summary.interval[1],
            "best_single": summary.best_single,
            "latency_ms": summary.latency_ms,
        },
        tags={NOTE: description},
    )
    log_dataset(run, stage.revision.source, stage.outline)


def _version_tags(stage: Stage, summary: Summary) -> dict[str, str]:
    return {
        REVISION: stage.revision.id,
        REVISION_LABEL: summary.revision,
        METRIC: summary.metric,
        SCORE: repr(summary.score),
        METHOD: summary.method,
        MEMBERS: ", ".join(member.name for member in summary.members),
    }


def _describe(run: Run, stage: Stage, ensemble: Ensemble, summary: Summary) -> str:
    """Markdown, with lists because the MLflow UI draws tables without any spacing."""
    (low, high), metric = summary.interval, _literal(summary.metric)
    page = stage.revision.experiment.page
    head = [
        f"**{metric} {number(summary.score)}** ({summary.scored_on}; 95% interval {number(low)} "
        f"to {number(high)}), a gain of {signed(summary.gain)} over the best single model's "
        f"{number(summary.best_single)}. Revision {_literal(summary.revision)}. "
        f"[Open the report]({page(f'{run.id}/artifacts/{REPORT}')}).",
        f"\n**Members**, combined by {summary.method}:\n",
    ]
    members = [
        f"- [{_literal(member.name)}]({page(member.run_id)}): "
        + ("" if member.weight is None else f"weight {member.weight:.3f}, ")
        + f"own score {number(member.score)}"
        for member in summary.members
    ]
    methods = [
        f"- {tried.method}: {number(tried.score)}{' (chosen)' * tried.chosen}"
        for tried in ensemble.comparison
    ]
    if methods:
        methods.insert(0, f"\n**Methods compared**, by {metric} on inner folds:\n")
    rest: list[str] = []
    while len(text := "\n".join([*head, *members, *rest, *methods])) > _LONGEST_DESCRIPTION:
        members.pop()
        rest = [f"- and {len(summary.members) - len(members)} more, in {RECORD}"]
    return text


def _literal(text: str) -> str:
    return _MARKUP.sub(lambda found: "".join(f"\\{mark}" for mark in found[0]), text[:200])
