"""What each part of the search is worth, in test error on the practice sets.

The real scheduler and learners run in one process for each set, on a clock that counts
their seconds. A configuration is trained once, and costs each variant that picks it the same time.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import numpy as np
import optuna
import pandas as pd
from contest import split
from harness import print_row
from index import DataSet, data_sets, parser_for
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from stackyard.ensemble.building import build_ensemble
from stackyard.ensemble.candidates import Candidate
from stackyard.ensemble.recipe import Recipe
from stackyard.learners.catalogue import default_learners, get_learner
from stackyard.learners.config import Config, Limits
from stackyard.learners.cross_validation import OutOfTime, cross_validate
from stackyard.learners.threads import usable_cores
from stackyard.problem.building import build_problem
from stackyard.problem.labels import Labels, Scores
from stackyard.problem.spec import ProblemSpec
from stackyard.problem.table import as_table
from stackyard.studies.claims import Claim, Outcome, State
from stackyard.studies.ledger import Budget
from stackyard.studies.plan import Plan
from stackyard.studies.scheduling import Scheduler
from stackyard.studies.searches import Search
from stackyard.studies.standing import Standing
from stackyard.tracking.trials import TrialResult

BOOSTERS = ("lightgbm", "xgboost", "catboost", "hist_gradient_boosting")
FORESTS = ("random_forest", "extra_trees")
PAIRED = ("targets", "pair_targets", "bin_targets", "pairs")
# Which of the default search's trials the ensemble may still use.
REMOVALS: dict[str, Callable[[Config], bool]] = {
    "No Gaussian process": lambda c: c.learner != "gaussian_process",
    "No network": lambda c: c.learner != "mlp",
    "No forests": lambda c: c.learner not in FORESTS,
    "No boosters": lambda c: c.learner not in BOOSTERS,
    "No pairs, or target means of whole numbers": lambda c: c.view not in PAIRED,
    "No ratios": lambda c: c.view != "ratios",
    "Only trees": lambda c: c.learner in (*BOOSTERS, *FORESTS),
    "Only boosters, on plain columns": lambda c: (
        c.learner in BOOSTERS and c.view in ("raw", "encoded")
    ),
}


@dataclass(frozen=True)
class Trained:
    seconds: float
    result: TrialResult | None = None
    oof: Scores | None = None
    test: Scores | None = None


class Bench:
    def __init__(self, data: DataSet, most_rows: int) -> None:
        (train, test), target = split(data), data.targets[0]
        spec = ProblemSpec(data.targets, data.task, data.metric)
        self.problem = build_problem(as_table(train[:most_rows]), spec)
        labels, test = self.problem.labels, test[:most_rows]
        y = pd.Index(labels.classes).get_indexer(test[target]) if labels.classes else test[target]
        self._truth = Labels(labels.task, np.asarray(y), labels.classes)
        self._test = self.problem.schema.features(as_table(test))
        self._trained: dict[str, Trained] = {}
        self.standing = Standing(self.problem, lambda claim: self._trained[claim.key].oof)

    def search(self, seconds: float, shares: Callable, recall: Callable = list) -> list[Claim]:
        """As two workers would with half the seconds each, but with no pruning."""
        plan, history, now = Plan(default_learners(self.problem)), [], 0.0
        searches = {n: Search.of(get_learner(n), plan, self.problem) for n in plan.learners}
        scheduler = Scheduler(plan, searches, self.problem, shares)
        budget = Budget("", "", "", 0, None, seconds / 2)
        while now < seconds - 1 and (
            found := next(scheduler.proposals(budget, recall(history), seconds - now), None)
        ):
            config, trained = found.config, self._train(found.config, found.seconds)
            state, ended = State.COMPLETE if trained.result else State.LATE, now + trained.seconds
            claim = Claim(
                config.key, len(history), config.key, 0, budget.id, "", config, now, state
            )
            history.append(replace(claim, ended=ended, outcome=Outcome(result=trained.result)))
            now = ended
        return [claim for claim in history if claim.outcome.result]

    def by_own_score(self, history: Sequence[Claim]) -> dict[Claim, float]:
        """Shares that fall with the rank of each learner's best score."""
        complete = [claim for claim in history if claim.outcome.result]
        complete.sort(key=lambda claim: self.problem.metric.loss(claim.outcome.result.score))
        best = list({c.config.learner: c for c in reversed(complete)}.values())
        best.sort(key=complete.index)
        return {claim: 1 / (3 * (rank + 1)) for rank, claim in enumerate(best)}

    def scored_by_gain(self, history: Sequence[Claim]) -> list[Claim]:
        """For TPE, each trial's score is that of the other learners' blend with it mixed in."""
        shares, labels, rescored = self.standing.shares(history), self.problem.labels, []
        for claim in history:
            others = {c: s for c, s in shares.items() if c.config.learner != claim.config.learner}
            if (result := claim.outcome.result) and others:
                oofs = [self._trained[each.key].oof for each in others]
                blend = np.average(oofs, axis=0, weights=list(others.values()))
                mixed = (0.7 * blend + 0.3 * self._trained[claim.key].oof).astype(np.float32)
                result = replace(result, score=self.problem.metric.score(labels, mixed))
            rescored.append(replace(claim, outcome=Outcome(result=result)))
        return rescored

    def error(self, claims: Sequence[Claim], method: str = "auto") -> float:
        problem, trained = self.problem, self._trained
        candidates = [
            Candidate(
                c.key, c.family, c.outcome.result.fold_scores, 0, True, trained[c.key].oof.copy
            )
            for c in claims
        ]
        recipe = Recipe(method)
        blend = build_ensemble(
            recipe, candidates, problem.labels, problem.metric, problem.folds
        ).blend
        scores = blend.predict([trained[key].test for key in blend.members]).scores
        score = problem.metric.score(self._truth, scores)
        return 1 - score if problem.metric.greater_is_better else score

    def _train(self, config: Config, allowed: float) -> Trained:
        if config.key not in self._trained:
            for module in get_learner(config.learner).imports:
                import_module(module)
            started = time.monotonic()
            try:
                found = cross_validate(self.problem, config, Limits(started + allowed))
            except OutOfTime:
                trained = Trained(time.monotonic() - started + 0.1)
            else:
                seconds, result = (
                    time.monotonic() - started,
                    TrialResult(found.score, found.fold_scores),
                )
                test = found.member.predict(self._test, threaded=False)
                trained = Trained(seconds + 0.1, result, found.oof, test)
            self._trained[config.key] = trained
        return self._trained[config.key]


def ablate(data: DataSet, seconds: float, most_rows: int) -> dict[str, float]:
    """Each variant's test error, as a ratio to the default's."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with threadpool_limits(1):
        bench = Bench(data, most_rows)
        trials = bench.search(seconds, bench.standing.shares)
        found = {
            name: bench.error([claim for claim in trials if kept(claim.config)])
            for name, kept in REMOVALS.items()
        }
        found["The best single model"] = bench.error(trials, "best")
        found["The plain mean"] = bench.error(trials, "mean")
        for name, share in {"quarter": 0.25, "half": 0.5}.items():
            early = [claim for claim in trials if claim.ended <= share * seconds]
            found[f"Only the first {name} of the time"] = bench.error(early)
        found["Time shared by own score"] = bench.error(bench.search(seconds, bench.by_own_score))
        steered = bench.search(seconds, bench.standing.shares, bench.scored_by_gain)
        found["TPE steered by gain to the ensemble"] = bench.error(steered)
        default = bench.error(trials)
    return {name: error / default for name, error in found.items()}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--sets", nargs="*", help="default: the practice tables with one target")
    parser.add_argument("--seconds", type=float, default=80, help="CPU seconds for each search")
    parser.add_argument("--rows", type=int, default=8000, help="the most to train and test on")
    arguments = parser.parse_args()
    sets = data_sets(arguments.datasets, arguments.sets)
    if not arguments.sets:
        # Shuffled folds would let a model of repeated subjects just look them up.
        sets = [
            data
            for data in sets
            if data.suite == "practice" and len(data.targets) == 1
            if not (data.group_column or data.text_columns)
        ]
    names = [data.name for data in sets]
    each = partial(ablate, seconds=arguments.seconds, most_rows=arguments.rows)
    with ProcessPoolExecutor(usable_cores()) as pool:
        table = pd.DataFrame(list(pool.map(each, sets)), names)
    print(f"Sets: {', '.join(names)}\n")
    print_row(["Change", "Test error", "Worse on", "Largest effect"], header=True)
    for name, ratios in table.items():
        largest = np.log(ratios).abs().idxmax()
        worse = f"{(ratios > 1.0001).sum()} of {len(ratios)}"
        print_row(
            [name, f"{gmean(ratios) - 1:+.1%}", worse, f"{largest} {ratios[largest] - 1:+.1%}"]
        )


if __name__ == "__main__":
    main()
