"""How often the gate passes a worse, an equal and a better challenger.

    python benchmarks/gate_simulation.py [--repeats 200]

Each model sees a row's true log-odds through noise of its own. The champion's noise is fixed, and
the challenger's is solved so that its ROC AUC on a very large sample differs by a given amount.
Every repeat draws new rows and asks the real gate.
"""

import argparse
from functools import partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from stackyard.ensemble.gate import Paired, Policy, gate, measure
from stackyard.problem.labels import Labels, Prediction, Task, decide
from stackyard.problem.metrics import METRICS

METRIC = METRICS["roc_auc"]
TRUE_GAINS = (-0.02, -0.005, 0.0, 0.005, 0.02)
ROWS = (500, 5000)
POLICIES = {
    "default": Policy(),
    "`--tolerance 0.005`": Policy(tolerance=0.005),
    "`--require-gain`": Policy(require_gain=True),
}
CHAMPION_NOISE = 1.0
# Two models that were trained on much the same rows make much the same mistakes.
SHARED_NOISE = 0.8
POPULATION = 500_000


def draw(rows: int, challenger_noise: float, seed: int) -> Paired:
    random = np.random.default_rng(seed)
    truth = random.normal(0, 2, rows)
    y = (random.random(rows) < expit(truth)).astype(np.int64)
    shared = random.normal(size=rows) * np.sqrt(SHARED_NOISE)

    def model(noise: float) -> Prediction:
        mistakes = shared + random.normal(size=rows) * np.sqrt(1 - SHARED_NOISE)
        scores = expit(truth + noise * mistakes).astype(np.float32)[:, None]
        return Prediction(scores, decide(Task.BINARY, scores))

    labels = Labels(Task.BINARY, y, (0, 1))
    return Paired("simulated", METRIC, labels, model(CHAMPION_NOISE), model(challenger_noise))


def population_scores(challenger_noise: float) -> tuple[float, float]:
    pair = draw(POPULATION, challenger_noise, seed=0)
    old, new = (METRIC.score(pair.labels, each.scores) for each in (pair.champion, pair.challenger))
    return old, new


def shortfall(gain: float, noise: float) -> float:
    old, new = population_scores(noise)
    return new - old - gain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=200)
    repeats = parser.parse_args().repeats
    noises = {
        gain: brentq(partial(shortfall, gain), 0.2, 2, xtol=1e-3) if gain else CHAMPION_NOISE
        for gain in TRUE_GAINS
    }
    print(f"Champion: ROC AUC {population_scores(CHAMPION_NOISE)[0]:.3f}. {repeats} repeats.\n")
    print(
        "| Rows | Policy |", " | ".join(f"{gain:+g}" if gain else "0" for gain in TRUE_GAINS), "|"
    )
    print("| --- " * (2 + len(TRUE_GAINS)) + "|")
    for rows in ROWS:
        figures = [
            [measure(draw(rows, noise, seed), seed) for seed in range(1, repeats + 1)]
            for noise in noises.values()
        ]
        for name, policy in POLICIES.items():
            rates = (np.mean([gate([], one, policy).passed for one in each]) for each in figures)
            print(f"| {rows:,} | {name} |", " | ".join(f"{rate:.0%}" for rate in rates), "|")


if __name__ == "__main__":
    main()
