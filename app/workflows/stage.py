"""The ensemble stage's view of a revision: its runs, their members, and scores of blends."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..ensemble.bootstrap import interval, paired_gain
from ..ensemble.building import Ensemble, build_ensemble
from ..ensemble.candidates import Candidate
from ..ensemble.pulling import Pulled, Puller, choose, pull
from ..ensemble.recipe import Recipe
from ..learners.member import Member
from ..model.model import Model
from ..problem.errors import StackyardError
from ..problem.features import Features
from ..problem.labels import Labels, Prediction, Task, decide
from ..problem.problem import Problem
from ..settings import Settings
from ..studies.searches import find_learner
from ..tracking.revisions import Revision
from .inputs import load_plugins, make_recipe
from .observer import Observer
from .summaries import MemberSummary, Scored


class Stage:
    """`problem` spares a download, where the caller has the main revision's already."""

    def __init__(
        self,
        revisions: Sequence[Revision],
        settings: Settings,
        observer: Observer,
        problem: Problem | None = None,
    ) -> None:
        self.revisions = revisions
        self.revision, *others = revisions
        self.plugins: Mapping[str, object] = load_plugins(settings)
        self.outline = problem.outline if problem else self.revision.outline(self.plugins)
        self.finished = pull(self.revision, others)
        self.recipe = make_recipe(settings)
        # Weights name their members.
        runs = tuple(self.recipe.weights or ()) or settings.runs
        self.chosen = {each.key: each for each in choose(self.finished, runs, settings.exclude)}
        if not self.chosen:
            raise StackyardError(
                f"Revision {self.revision.label} of '{self.revision.experiment.name}' has no "
                "finished run to use. Tune first, or loosen --runs and --exclude."
            )
        if self.recipe.weights:
            self.recipe = replace(self.recipe, weights=self._by_key(self.recipe.weights))
        self.notes: list[str] = []
        self.puller = Puller(self.outline)
        self._observer = observer
        self._problems = {self.revision.id: problem} if problem else {}
        self._members: dict[str, Member | None] = {}

    @cached_property
    def features(self) -> Features:
        return self._problem(self.revision).features

    def candidates(self, keys: Sequence[str]) -> list[Candidate]:
        return [self.puller.candidate(self.chosen[key]) for key in keys]

    def build(self, keys: Sequence[str], deadline: float | None = None) -> Ensemble:
        outline, recipe = self.outline, self._recipe_for(keys)
        features = self.features if recipe.passthrough else None
        candidates = self.candidates(keys)
        return build_ensemble(
            recipe, candidates, outline.labels, outline.metric, outline.folds, features, deadline
        )

    def build_runnable(self, keys: Sequence[str], deadline: float | None = None) -> Ensemble:
        """Like `build`, but without the runs whose models can be neither loaded nor made again."""
        while keys:
            ensemble = self.build(keys, deadline)
            trained = (
                key for key in ensemble.blend.members if self.chosen[key].trial.result.config
            )
            if not (lost := [key for key in trained if self.member(key) is None]):
                return ensemble
            keys = [key for key in keys if key not in lost]
        raise StackyardError("No chosen run has models that can be loaded or trained again.")

    def member(self, key: str) -> Member | None:
        if key not in self._members:
            trial = self.chosen[key].trial
            member = self.puller.stored_member(trial)
            if member is None:
                self._observer.stage(f"Training {key} again, as its fold models were not kept")
                learner = find_learner(trial.learner, self.plugins)
                member = self.puller.retrained_member(trial, self._problem(trial.revision), learner)
            if member is None:
                self.notes.append(f"Left out {key}: training it again gave other predictions.")
            self._members[key] = member
        return self._members[key]

    def model(self, ensemble: Ensemble) -> Model:
        members = tuple(filter(None, map(self.member, ensemble.blend.members)))
        return Model(self.outline.schema, members, ensemble.blend)

    def scored(self, ensemble: Ensemble) -> Scored:
        evaluation, weights = ensemble.evaluation, ensemble.blend.weights
        members = [_summarise(self.chosen[key], weights) for key in ensemble.blend.members]
        scored = Scored(
            score=evaluation.score,
            interval=evaluation.interval,
            best_single=ensemble.best_single.score,
            gain=ensemble.gain,
            gain_interval=ensemble.gain_interval,
            scored_on="cross-fitted",
            cross_fitted_score=evaluation.score,
            fold_mean=evaluation.fold_mean,
            fold_std=evaluation.fold_std,
            fitted_score=ensemble.fitted_score,
            method=ensemble.blend.method,
            recipe=ensemble.blend.description,
            members=tuple(sorted(members, key=lambda member: -abs(member.weight or 0))),
            latency_ms=ensemble.latency_ms,
            rejected_share=ensemble.rejected_share,
            label_scores=self._label_scores(
                self.outline.labels.take(evaluation.rows), evaluation.prediction
            ),
        )
        runnable = all(self.chosen[key].servable for key in ensemble.blend.members)
        if len(self.outline.folds.holdout) and runnable:
            return self._on_holdout(scored, self.model(ensemble))
        return scored

    def _on_holdout(self, scored: Scored, model: Model) -> Scored:
        metric, rows, seed = self.outline.metric, self.outline.folds.holdout, self.recipe.seed
        labels, features = self.outline.labels.take(rows), self.features.take(rows)
        prediction = model.predict_features(features)
        servable = [key for key, each in self.chosen.items() if each.servable]
        ranked = sorted(servable, key=lambda key: metric.loss(self.chosen[key].trial.result.score))
        scores = next(filter(None, map(self.member, ranked))).predict(features)
        single = Prediction(scores, decide(labels.task, scores))
        gain, gain_interval = paired_gain(metric, labels, prediction, single, seed)
        return replace(
            scored,
            score=metric.score(labels, prediction.scores, prediction.decisions),
            interval=interval(metric, labels, prediction, seed),
            best_single=metric.score(labels, scores),
            gain=gain,
            gain_interval=gain_interval,
            scored_on="holdout",
            label_scores=self._label_scores(labels, prediction),
        )

    def _label_scores(self, labels: Labels, prediction: Prediction) -> dict[str, float]:
        if labels.task is not Task.MULTILABEL:
            return {}
        return {
            str(name): self.outline.metric.score(
                replace(labels, task=Task.BINARY, y=labels.y[:, at], classes=(0, 1)),
                np.ascontiguousarray(prediction.scores[:, [at]]),
                prediction.decisions[:, at],
            )
            for at, name in enumerate(labels.classes)
        }

    def _problem(self, revision: Revision) -> Problem:
        if revision.id not in self._problems:
            self._problems[revision.id] = revision.problem(self.plugins)
        return self._problems[revision.id]

    def _by_key(self, weights: Mapping[str, float]) -> dict[str, float]:
        by_key = {}
        for selector, weight in weights.items():
            keys = [key for key, each in self.chosen.items() if each.answers_to(selector)]
            if len(keys) != 1:
                raise StackyardError(f"--weights needs one run for each weight, not '{selector}'.")
            by_key[keys[0]] = weight
        return by_key

    def _recipe_for(self, keys: Sequence[str]) -> Recipe:
        weights = self.recipe.weights
        return replace(self.recipe, weights=weights and {key: weights[key] for key in keys})


def _summarise(pulled: Pulled, weights: Mapping[str, float] | None) -> MemberSummary:
    trial, result = pulled.trial, pulled.trial.result
    weight = None if weights is None else weights[pulled.key]
    return MemberSummary(
        pulled.key, trial.run.id, trial.learner, weight, result.score, result.config
    )
