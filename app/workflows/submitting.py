"""Predictions for the test rows, from members that run here and from those that do not."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from ..ensemble.building import Ensemble
from ..ensemble.pulling import Pulled
from ..problem.errors import StackyardError
from ..problem.labels import Scores
from ..problem.table import Table, as_table
from ..tracking.oof_files import read_ids, read_scores
from ..tracking.revisions import Revision
from ..tracking.trials import IMPORTED, TEST_PREDICTIONS
from .stage import Stage


class TestRows:
    def __init__(self, stage: Stage, table: Table | None = None) -> None:
        self._stage = stage
        self._tables: dict[str, Table | None] = {stage.revision.id: table} if table else {}

    def covers(self, pulled: Pulled) -> bool:
        if pulled.trial.learner == IMPORTED:
            return pulled.trial.run.has(TEST_PREDICTIONS)
        return self._table_for(pulled) is not None

    @cached_property
    def reference(self) -> Table:
        """The rows, in the order that the output keeps."""
        chosen = self._stage.chosen.values()
        for revision in (self._stage.revision, *(each.trial.revision for each in chosen)):
            if (table := self._table(revision)) is not None:
                return table
        for each in filter(self.covers, chosen):
            path = each.trial.run.fetch(TEST_PREDICTIONS)
            ids, id_column = read_ids(path), self._stage.outline.schema.id_column
            rows = range(len(read_scores(path, 1)))
            return as_table(pd.DataFrame({} if ids is None else {id_column: ids}, index=rows))
        raise StackyardError("There are no test rows to predict. Give them with --test FILE.")

    def predict(self, ensemble: Ensemble) -> pd.DataFrame:
        stage, keys = self._stage, ensemble.blend.members
        if all(stage.chosen[key].servable for key in keys) and self._table(stage.revision):
            return stage.model(ensemble).predict(self.reference)
        schema = stage.outline.schema
        features = schema.features(self.reference) if stage.recipe.passthrough else None
        prediction = ensemble.blend.predict([self.scores(key) for key in keys], features)
        return schema.prediction_frame(self.reference, prediction)

    def scores(self, key: str) -> Scores:
        pulled = self._stage.chosen[key]
        table, member = self._table_for(pulled), None
        if pulled.trial.learner == IMPORTED:
            path = pulled.trial.run.fetch(TEST_PREDICTIONS)
            scores = read_scores(path, self._stage.outline.labels.n_outputs)
            return self._in_order(key, scores, read_ids(path))
        if table is None or (member := self._stage.member(key)) is None:
            raise StackyardError(
                f"{key} cannot predict the test rows. Leave it out with --exclude."
            )
        schema = pulled.trial.revision.schema()
        return self._in_order(key, member.predict(schema.features(table)), schema.ids(table))

    def _in_order(self, key: str, scores: Scores, ids: Sequence[str] | np.ndarray | None) -> Scores:
        wanted = self._stage.outline.schema.ids(self.reference)
        if len(scores) == len(self.reference):
            if ids is None or wanted is None or np.array_equal(ids, wanted):
                return scores
            index = pd.Index(ids)
            if index.is_unique and (rows := index.get_indexer(wanted)).min() >= 0:
                return np.asarray(scores[rows])
        raise StackyardError(
            f"The test rows of {key} are not those of {self.reference.source}. "
            f"Leave it out with --exclude {key}."
        )

    def _table_for(self, pulled: Pulled) -> Table | None:
        main = self._table(self._stage.revision) if pulled.servable else None
        return main or self._table(pulled.trial.revision)

    def _table(self, revision: Revision) -> Table | None:
        if revision.id not in self._tables:
            self._tables[revision.id] = revision.test_table()
        return self._tables[revision.id]
