"""Logging an ensemble as a run, and registering its model as the next version."""

import json
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from ..ensemble.building import Ensemble
from ..studies.ledger import Ledger
from ..tracking.datasets import log_dataset
from ..tracking.packaging import MODEL_FOLDER, package_model
from ..tracking.registry import MEMBERS, METHOD, METRIC, REVISION_LABEL, SCORE, Registry
from ..tracking.runs import NOTE, REVISION, Run
from .attesting import attest
from .stage import Stage
from .summaries import MemberSummary, Summary

RECORD = "ensemble.json"
# MLflow holds a description to 5,000 characters.
_MOST_MEMBERS_DESCRIBED = 25


def register(ledger: Ledger, stage: Stage, ensemble: Ensemble, summary: Summary) -> Summary:
    experiment = stage.revision.experiment
    registry = Registry(experiment.tracker, experiment.model_name)
    registry.check_usable()
    description = _describe(stage, summary)
    with tempfile.TemporaryDirectory(dir=experiment.tracker.scratch) as name:
        folder = Path(name)
        _write_files(folder, stage, ensemble, summary)
        tags = stage.revision.tags | {NOTE: description}
        run = experiment.start_run("ensemble", "ensemble", tags)
        try:
            _log(run, stage, summary)
            run.upload(*folder.iterdir())
        except Exception:
            run.end("FAILED")
            raise
    run.end()
    with ledger.database.lock(f"model {registry.name}"):
        version = registry.register(run, description, _version_tags(stage, summary))
    run.rename(f"ensemble-v{version.number}")
    return replace(summary, version=version.number, model_uri=version.uri, run_id=run.id)


def recorded_members(run: Run) -> list[MemberSummary]:
    record = json.loads(run.fetch(RECORD).read_bytes())
    return [MemberSummary(**member) for member in record["members"]]


def _write_files(folder: Path, stage: Stage, ensemble: Ensemble, summary: Summary) -> None:
    package_model(stage.model(ensemble), folder / MODEL_FOLDER)
    attest(folder / MODEL_FOLDER, stage, ensemble)
    record = asdict(summary) | {
        "fold_scores": ensemble.evaluation.fold_scores,
        "methods_tried": [asdict(tried) for tried in ensemble.comparison],
        "steps": [asdict(step) for step in ensemble.steps],
    }
    del record["tracking_uri"]
    (folder / RECORD).write_text(json.dumps(record, indent=2))


def _log(run: Run, stage: Stage, summary: Summary) -> None:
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


def _describe(stage: Stage, summary: Summary) -> str:
    """Markdown, as the MLflow UI shows it. Names of runs hold no markup."""
    low, high = summary.interval
    lines = [
        f"**{summary.metric} {summary.score:.5g}** ({summary.scored_on}; 95% interval {low:.5g} "
        f"to {high:.5g}), against {summary.best_single:.5g} for the best single model. "
        f"Method: {summary.method}. Revision: {summary.revision}.",
        "",
        "| Member | Weight | Own score |",
        "| --- | --- | --- |",
    ]
    for member in summary.members[:_MOST_MEMBERS_DESCRIBED]:
        link = f"[{member.name}]({stage.revision.experiment.page(member.run_id)})"
        weight = "" if member.weight is None else f"{member.weight:.3f}"
        lines.append(f"| {link} | {weight} | {member.score:.5g} |")
    return "\n".join(lines)
