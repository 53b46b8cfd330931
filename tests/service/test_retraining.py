"""A scheduler's container: only MLflow's address and login, and an empty disk every time."""

import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import stackyard
from stackyard.problem.errors import StackyardError
from stackyard.settings import Settings
from stackyard.studies.warm_pool import pool_for_fit
from stackyard.workflows import promoting, running
from stackyard.workflows.collecting import collect

QUICK = {"learners": ["linear"], "trials": 1, "folds": 3, "workers": 1, "method": "best"}
SETTINGS = Settings(data=Path("table.csv"), name="monthly", target=["churned"], **QUICK)


def month(number, rows=400):
    """Each month another column starts to matter, so retraining pays."""
    random = np.random.default_rng(number)
    frame = pd.DataFrame(random.normal(size=(rows, 4)).round(5), columns=list("abcd"))
    risk = 2 * frame.iloc[:, : number + 1].sum(axis=1)
    return frame.assign(churned=(risk + random.logistic(size=rows) > 0).astype(int))


def sign_in(monkeypatch, environment):
    for name, value in environment.items():
        if name != "STACKYARD_STORAGE":
            monkeypatch.setenv(name, value)


def test_three_monthly_retrains_need_no_force(stack, program, monkeypatch):
    sign_in(monkeypatch, stack.client_environment())
    promotions = []
    for number in range(3):
        pd.concat(map(month, range(number + 1))).to_csv(SETTINGS.data, index=False)
        with pool_for_fit(1) as pool:
            running.run(SETTINGS, pool, time.monotonic())
        shutil.rmtree(".stackyard")
        SETTINGS.data.unlink()
        promotions.append(promoting.promote(Settings(name="monthly")))

    assert [(each.version, each.outcome, each.waived) for each in promotions] == [
        (version, "promoted", ()) for version in (1, 2, 3)
    ]
    for number in (1, 2):
        figures, rows = promotions[number].figures, month(number)
        chance = stackyard.load(f"monthly/{number}").predict(rows)["proba_1"]
        assert figures.rows == len(rows)
        assert figures.champion == pytest.approx(roc_auc_score(rows["churned"], chance))
    assert promoting.rollback("monthly").version == 2
    history = promoting.versions("monthly").history
    assert [(move.by, move.version) for move in history] == [("member", n) for n in (1, 2, 3, 2)]
    assert list(program.folder.iterdir()) == []

    # A user who may edit but not delete, and then the owner.
    planned = collect("monthly", all_fold_models=True, dry_run=True).bytes
    sign_in(monkeypatch, stack.environment("worker"))
    with pytest.raises(StackyardError, match="MANAGE"):
        collect("monthly", all_fold_models=True)
    sign_in(monkeypatch, stack.client_environment())
    assert collect("monthly", all_fold_models=True).bytes == planned > 0
    assert collect("monthly", all_fold_models=True).bytes == 0
    assert len(stackyard.load("monthly@champion").predict(month(3))) == 400
