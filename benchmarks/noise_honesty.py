"""On labels that are pure noise, an honest AUC is 0.5 whatever the method.

    python benchmarks/noise_honesty.py

Exits with 1 if a method's mean reported AUC is more than 0.02 from it.
"""

import argparse

import numpy as np

from stackyard.ensemble.building import build_ensemble
from stackyard.ensemble.candidates import Candidate
from stackyard.ensemble.names import METHOD_NAMES
from stackyard.ensemble.recipe import Recipe
from stackyard.ensemble.splitting import make_folds
from stackyard.problem.labels import Labels, Task
from stackyard.problem.metrics import METRICS

AUC = METRICS["roc_auc"]
TOLERANCE = 0.02


def noise(seed, n_rows, n_candidates, n_families):
    random = np.random.default_rng(seed)
    labels = Labels(Task.BINARY, random.integers(2, size=n_rows), (0, 1))
    folds = make_folds(labels, 5, seed)
    candidates = []
    for at, oof in enumerate(random.random((n_candidates, n_rows, 1), dtype=np.float32)):
        scores = [AUC.score(labels.take(split.valid), oof[split.valid]) for split in folds.splits]
        candidates.append(Candidate(f"m{at}", f"f{at % n_families}", scores, 1.0, True, oof.copy))
    return candidates, labels, AUC, folds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--candidates", type=int, default=100)
    parser.add_argument("--families", type=int, default=10)
    arguments = parser.parse_args()
    sizes = arguments.rows, arguments.candidates, arguments.families
    problems = [noise(seed, *sizes) for seed in range(arguments.seeds)]
    print("| Method | Reported AUC | AUC on the fitted rows | Intervals that hold 0.5 |")
    print("| --- | --- | --- | --- |")
    worst = 0.0
    for method in METHOD_NAMES:
        built = [build_ensemble(Recipe(method, seed), *p) for seed, p in enumerate(problems)]
        reported = np.mean([one.evaluation.score for one in built])
        fitted = np.mean([one.fitted_score for one in built])
        held = sum(low <= 0.5 <= high for low, high in (one.evaluation.interval for one in built))
        print(
            f"| `{method}` | {reported:.3f} | {fitted:.3f} | {held} of {len(built)} |", flush=True
        )
        worst = max(worst, abs(reported - 0.5))
    raise SystemExit(int(worst > TOLERANCE))


if __name__ == "__main__":
    main()
