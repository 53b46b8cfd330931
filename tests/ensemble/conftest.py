from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from stackyard.ensemble.building import build_ensemble, fit_alone
from stackyard.ensemble.candidates import Candidate
from stackyard.ensemble.evaluation import cross_fit
from stackyard.ensemble.recipe import Recipe
from stackyard.ensemble.splitting import make_folds
from stackyard.problem.folds import Folds
from stackyard.problem.labels import Labels, Task
from stackyard.problem.metrics import Metric, get_metric


@dataclass(frozen=True)
class Bench:
    """A library of made-up models. `oof` is models by rows by outputs."""

    oof: np.ndarray
    labels: Labels
    metric: Metric
    folds: Folds
    n_families: int = 1000

    @property
    def candidates(self):
        return [
            Candidate(
                f"m{at}", f"f{at % self.n_families}", self.fold_scores(oof), 1.0, True, oof.copy
            )
            for at, oof in enumerate(self.oof)
        ]

    @property
    def arguments(self):
        return self.candidates, self.labels, self.metric, self.folds

    def fold_scores(self, oof):
        return [
            self.metric.score(self.labels.take(s.valid), oof[s.valid]) for s in self.folds.splits
        ]

    def fit(self, method, **options):
        return fit_alone(Recipe(method, **options), *self.arguments)[0]

    def build(self, method, **options):
        return build_ensemble(Recipe(method, **options), *self.arguments)

    def cross_fit(self, method, **options):
        return cross_fit(Recipe(method, **options), *self.arguments)

    def predict(self, blend, rows=slice(None)):
        return blend.predict([self.oof[int(key[1:]), rows] for key in blend.members])

    def weights(self, blend):
        return np.array([blend.weights.get(f"m{at}", 0) for at in range(len(self.oof))])

    def relabelled(self, **changes):
        labels = replace(self.labels, **changes)
        return replace(self, labels=labels, folds=make_folds(labels, 4, 0))


@pytest.fixture
def make_bench():
    def make(task="binary", metric=None, rows=300, models=4, weighted=False, seed=0, shift=0.0):
        task, random = Task(task), np.random.default_rng(seed)
        width = 3 if task in (Task.MULTICLASS, Task.MULTILABEL) else 1
        signal = 1.5 * random.normal(size=(rows, width)) + shift
        spread = np.linspace(0.8, 1.6, models)[:, None, None]
        oof = signal + spread * random.normal(size=(models, rows, width))
        if task is Task.REGRESSION:
            y, oof, classes = 20 + signal[:, 0] + random.normal(size=rows), 20 + oof, ()
        elif task is Task.MULTICLASS:
            y = (signal + random.gumbel(size=signal.shape)).argmax(axis=1)
            oof, classes = softmax(oof, axis=2), (0, 1, 2)
        else:
            y, oof = (signal + random.logistic(size=signal.shape) > 0).astype(int), expit(oof)
            y, classes = (y[:, 0], (0, 1)) if task is Task.BINARY else (y, ("a", "b", "c"))
        labels = Labels(task, y, classes, random.integers(1, 4, rows) * 1.0 if weighted else None)
        return Bench(
            oof.astype("f4"), labels, get_metric(metric, task), make_folds(labels, 4, seed)
        )

    return make
