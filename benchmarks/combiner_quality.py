"""Each method's error on untouched test rows, from real OOF libraries of the practice sets.

    python benchmarks/combiner_quality.py --datasets DIR --cache DIR

A library is the learners' starting configurations, in the portfolio's order, cross-validated on
the training rows until its CPU budget is spent. Errors are 1 - AUC, log loss or RMSE.
"""

import argparse
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

from stackyard.ensemble.building import build_ensemble, fit_alone
from stackyard.ensemble.candidates import Candidate
from stackyard.ensemble.methods import METHODS, unsuitable
from stackyard.ensemble.recipe import Recipe
from stackyard.learners.catalogue import default_learners, get_learner
from stackyard.learners.config import Config, Limits
from stackyard.learners.cross_validation import cross_validate
from stackyard.problem.building import build_problem
from stackyard.problem.metrics import Reads
from stackyard.problem.reading import read_table
from stackyard.problem.spec import ProblemSpec

RECIPES = {name: Recipe(name) for name, method in METHODS.items() if not method.votes} | {
    "hill_climb, per fold": Recipe("hill_climb", per_fold=True),
    "greedy, 10 bags": Recipe("greedy", bags=10),
    "stack, tree": Recipe("stack", stacker="tree"),
    "stack, lightgbm": Recipe("stack", stacker="lightgbm"),
}


def split_problem(folder, entry, n_train):
    """The training problem, and the features and labels of rows that nothing has seen."""
    table = read_table(folder / entry["file"])
    train, test = train_test_split(np.arange(len(table)), test_size=0.25, random_state=0)
    # Rows that a smaller training set leaves over make the test error less noisy.
    train, test = train[:n_train], np.concatenate([test, train[n_train:]])[:12_000]
    spec = ProblemSpec(entry["target"], entry["task"], entry["metric"], id=entry["id_column"])
    problem = build_problem(table.take(np.sort(train)), spec)
    labels, rows = problem.schema.labels(table.take(test))
    return problem, problem.schema.features(table.take(test[rows])), labels


def build_library(problem, test_features, seconds):
    starts = [
        (start.order, Config.from_point(name, start.point, 0))
        for name in default_learners(problem)
        for start in get_learner(name).starts(problem)
    ]
    end, models = time.process_time() + seconds, []
    for _, config in sorted(starts, key=lambda start: start[0]):
        allowed = min(end - time.process_time(), seconds / 6)
        if get_learner(config.learner).estimate_seconds(problem, config) > 2 * allowed:
            continue
        try:
            result = cross_validate(problem, config, Limits(time.monotonic() + 2 * allowed))
        except Exception as error:  # As in a run, a learner that fails does not end the others.
            print(f"{config.learner} left out: {error!r:.100}", file=sys.stderr)
            continue
        test = result.member.predict(test_features)
        models.append((f"{config.learner}/{config.view}", result.fold_scores, result.oof, test))
    columns = map(np.array, zip(*models, strict=True))
    return dict(zip(("families", "fold_scores", "oof", "test"), columns, strict=True))


def load_library(path, problem, test_features, seconds):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **build_library(problem, test_features, seconds))
    with np.load(path) as stored:
        models = zip(stored["families"], stored["fold_scores"], stored["oof"], strict=True)
        candidates = [
            Candidate(str(at), str(family), scores, 1.0, True, oof.copy)
            for at, (family, scores, oof) in enumerate(models)
        ]
        return candidates, stored["test"]


def error_on_test(recipe, problem, candidates, test_scores, test_labels):
    metric = problem.metric
    if unsuitable(recipe, problem.labels.task, metric):
        return np.nan
    arguments = candidates, problem.labels, metric, problem.folds
    if recipe.method == "auto":  # Its last fall-back needs the cross-fitted score.
        blend = build_ensemble(recipe, *arguments).blend
    else:
        calibrate = metric.reads is Reads.PROBABILITIES and recipe.method not in ("best", "stack")
        blend = fit_alone(replace(recipe, calibrate=calibrate), *arguments)[0].blend
    prediction = blend.predict([test_scores[int(key)] for key in blend.members])
    score = metric.score(test_labels, prediction.scores, prediction.decisions)
    return 1 - score if metric.greater_is_better else score


def libraries(arguments):
    for entry in json.loads((arguments.datasets / "index.json").read_text(encoding="utf-8")):
        if entry["suite"] != "practice" or entry["text_columns"]:
            continue
        available = entry["rows"] * 3 // 4
        for n_train in sorted({min(size, available) for size in arguments.rows}):
            problem, features, labels = split_problem(arguments.datasets, entry, n_train)
            path = arguments.cache / f"{entry['name']}_{n_train}.npz"
            seconds = arguments.seconds * max(n_train / max(arguments.rows), 0.4)
            yield entry["name"], problem, *load_library(path, problem, features, seconds), labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=Path, required=True, help="holds index.json")
    parser.add_argument("--cache", type=Path, required=True, help="where libraries are kept")
    parser.add_argument("--seconds", type=float, default=20, help="CPU time for a large library")
    parser.add_argument("--rows", type=int, nargs="+", default=[800, 8000], help="training sizes")
    arguments = parser.parse_args()
    names = list(RECIPES)
    print("| Set | Rows | Models | Metric | " + " | ".join(names) + " |")
    print("| --- " * (4 + len(names)) + "|")
    table, small = [], []
    for name, problem, candidates, *test in libraries(arguments):
        errors = [error_on_test(recipe, problem, candidates, *test) for recipe in RECIPES.values()]
        about = [name, len(problem.labels), len(candidates), problem.metric.name]
        print("|", " | ".join(map(str, about + [f"{e:.4g}" for e in errors])), "|", flush=True)
        table.append(np.array(errors) / errors[names.index("best")])
        small.append(len(problem.labels) <= min(arguments.rows))
    print("\nError against the best single model's (geometric mean):\n")
    print("| Method | All | Small tables | Larger tables | Worst | Wins |\n" + "| --- " * 6 + "|")
    for name, ratios in zip(names, np.array(table).T, strict=True):
        parts = (ratios, ratios[small], ratios[~np.array(small)])
        changes = [np.exp(np.nanmean(np.log(part))) - 1 for part in parts] + [np.nanmax(ratios) - 1]
        wins = f"{(ratios < 1).sum()} of {np.isfinite(ratios).sum()}"
        print("|", " | ".join([name, *(f"{change:+.1%}" for change in changes), wins]), "|")


if __name__ == "__main__":
    main()
