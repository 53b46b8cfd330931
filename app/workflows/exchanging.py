"""Working with models trained elsewhere: folds go out, predictions come in and go out."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..ensemble.oof_checks import check_oof
from ..ensemble.outside import FOLD_COLUMN, align_predictions, score_names
from ..ensemble.pulling import Puller, fold_scores
from ..ensemble.resemblance import check_tests
from ..ensemble.row_keys import ROW_COLUMN, id_column_in
from ..learners.catalogue import LEARNER_NAMES
from ..problem.errors import StackyardError
from ..problem.labels import Rows, Scores
from ..problem.problem import EXTRA_ROW, Outline
from ..problem.spelling import name_of
from ..problem.table import Table, as_table
from ..problem.writing import write_table
from ..settings import Settings
from ..studies.records import Records
from ..tracking import trials
from ..tracking.oof_files import ID, OofFiles, score_columns, write_scores
from ..tracking.revisions import check_label, chosen_revisions, find_revision
from .inputs import load_plugins
from .inspecting import Entry, entry
from .observer import SILENT, Observer
from .services import connect
from .stage import Stage
from .submitting import TestRows
from .tuning import recover


def folds(
    name: str | None = None, revision: str | None = None, plugins: tuple[Any, ...] = ()
) -> pd.DataFrame:
    """Each labelled row's fold, indexed by its position in the table.

    A row that is never validated has fold -1. Later repeats are `fold_2`, `fold_3` and so on, and
    `holdout` marks the rows that nothing may train on.
    """
    with connect() as services:
        found = find_revision(services.experiment(name), revision)
        outline = found.outline(load_plugins(Settings(plugin=plugins)))
    rows = np.flatnonzero(outline.source_rows != EXTRA_ROW)
    columns = _row_keys(outline, rows)
    for repeat, numbers in enumerate(_fold_numbers(outline), 1):
        columns[FOLD_COLUMN if repeat == 1 else f"{FOLD_COLUMN}_{repeat}"] = numbers[rows]
    if len(outline.folds.holdout):
        columns["holdout"] = np.isin(rows, outline.folds.holdout)
    return pd.DataFrame(columns, index=outline.source_rows[rows])


def log_oof(
    name: str | None,
    run_name: str,
    oof: Any,
    test: Any = None,
    *,
    revision: str | None = None,
    plugins: tuple[Any, ...] = (),
    observer: Observer = SILENT,
) -> Entry:
    """Take another model's out-of-fold predictions in as a run, replacing one of that name."""
    check_label(run_name, "The run's name")
    with connect() as services:
        found = find_revision(services.experiment(name), revision)
        outline = found.outline(load_plugins(Settings(plugin=plugins)))
        labels, metric, table = (
            outline.labels,
            outline.metric,
            as_table(oof, f"The oof of {run_name}"),
        )
        scores = align_predictions(
            table,
            outline.schema,
            outline.ids,
            len(labels),
            folds=outline.folds,
            source_rows=outline.source_rows,
        )
        finished = list(trials.finished_trials(found))
        own = [each for each in finished if each.learner != trials.IMPORTED]
        if run_name in {*LEARNER_NAMES, trials.IMPORTED, *(each.learner for each in own)}:
            raise StackyardError(
                f"'{run_name}' is a learner's name, which --runs and --exclude also take. "
                f"Choose another, such as my_{run_name}."
            )
        rival = own[0].result.score if own else None
        for warning in check_oof(table.source, scores, labels, outline.folds, metric, rival):
            observer.warn(warning)
        namesakes = [each for each in finished if each.run.name == run_name]
        if any(each.learner != trials.IMPORTED for each in namesakes):
            raise StackyardError(f"A trial is called '{run_name}' already. Choose another name.")
        scored = outline.folds.scored
        score = metric.score(labels.take(scored), scores[scored])
        if not np.isfinite(score):
            raise StackyardError(f"The {metric.name} of {table.source} is {score}.")

        folder = Path(tempfile.mkdtemp(dir=services.tracker.scratch))
        OofFiles(outline).write(scores, folder / trials.OOF)
        if test is not None:
            given, reference = as_table(test, f"The test of {run_name}"), found.test_table()
            path, like = folder / trials.TEST_PREDICTIONS, score_names(table, outline.schema)
            pair = scores[scored], _write_test(path, given, like, reference, outline)
            peers = _peer(own[0], reference, outline) if own and reference is not None else []
            for warning in check_tests({given.source: pair}, labels.task, peers):
                observer.warn(warning)
        recover(Records(services.ledger, found))
        run = trials.start_import(found, run_name)
        run.upload(*folder.iterdir())
        trials.finish_trial(run, trials.TrialResult(score, fold_scores(scores, outline, metric)))
        for earlier in namesakes:
            earlier.run.delete()
            observer.note(f"This replaces the earlier import '{run_name}'.")
        return entry(trials.TrialRun(run, found))


def _peer(trial: trials.TrialRun, test: Table, outline: Outline) -> list[tuple[Scores, Scores]]:
    """A trial's OOF and test predictions, if its models were kept."""
    puller = Puller(outline)
    if (member := puller.stored_member(trial)) is None:
        return []
    return [
        (puller.oof(trial)[outline.folds.scored], member.predict(outline.schema.features(test)))
    ]


def _write_test(
    path: Path, table: Table, like: list[str], reference: Table | None, outline: Outline
) -> Scores:
    """In the order of the revision's test table, or else as given."""
    schema = outline.schema
    if reference is not None:
        ids, n_rows = schema.ids(reference), len(reference)
    else:
        column = id_column_in(table, schema.id_column)
        ids, n_rows = table.cells(column).convert(name_of, object) if column else None, len(table)
    scores = align_predictions(table, schema, ids, n_rows, like=like)
    write_scores(path, schema, {} if ids is None else {ID: pa.array(ids)}, scores)
    return scores


def export(
    settings: Settings, folder: Path, suffix: str, observer: Observer = SILENT
) -> list[Path]:
    """Write `oof_NAME` and `test_NAME` for each named run, and for the best of each learner."""
    with connect() as services:
        revisions = chosen_revisions(services.experiment(settings.name), settings.revisions)
        stage = Stage(revisions, settings, observer)
        outline, test_rows, written = stage.outline, TestRows(stage), []
        rows, numbers = np.flatnonzero(outline.source_rows != EXTRA_ROW), _fold_numbers(outline)[0]
        for key in _exported(stage):
            observer.stage(f"Writing {key}")
            pulled, stem = stage.chosen[key], key.replace("/", "_") + suffix
            keys = _row_keys(outline, rows) | {FOLD_COLUMN: numbers[rows]}
            frames = {"oof": _frame(keys, outline, stage.puller.oof(pulled.trial)[rows])}
            if test_rows.covers(pulled):
                reference, id_column = test_rows.reference, outline.schema.id_column
                ids = outline.schema.ids(reference)
                keys = {} if ids is None else {str(id_column): ids}
                frames["test"] = _frame(keys, outline, test_rows.scores(key))
            for kind, frame in frames.items():
                written.append(folder / f"{kind}_{stem}")
                write_table(frame, written[-1])
        return written


def _exported(stage: Stage) -> list[str]:
    loss = stage.outline.metric.loss
    best: dict[object, str] = {}
    for each in sorted(stage.chosen.values(), key=lambda each: loss(each.trial.result.score)):
        alone = each.pinned or each.trial.learner == trials.IMPORTED
        best.setdefault(
            each.key if alone else (each.trial.revision.id, each.trial.learner), each.key
        )
    return list(best.values())


def _frame(keys: dict[str, Any], outline: Outline, scores: Scores) -> pd.DataFrame:
    return pd.DataFrame(keys | dict(zip(score_columns(outline.schema), scores.T, strict=True)))


def _row_keys(outline: Outline, rows: Rows) -> dict[str, Any]:
    """The ids, or else positions in the user's table."""
    if outline.ids is not None:
        return {str(outline.schema.id_column): outline.ids[rows]}
    return {ROW_COLUMN: outline.source_rows[rows]}


def _fold_numbers(outline: Outline) -> list[Rows]:
    """For each repeat, the fold that validates each row."""
    repeats = dict.fromkeys(split.repeat for split in outline.folds.splits)
    numbers = [np.full(len(outline.labels), -1) for _ in repeats]
    for repeat, column in zip(repeats, numbers, strict=True):
        own = (split for split in outline.folds.splits if split.repeat == repeat)
        for number, split in enumerate(own):
            column[split.valid] = number
    return numbers
