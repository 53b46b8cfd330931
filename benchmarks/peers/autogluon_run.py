"""AutoGluon on train.csv and test.csv in the working directory. Run in its own environment.

Arguments: target, task, metric, seconds, preset.
"""

import sys

import pandas as pd
from autogluon.tabular import TabularPredictor

target, task, metric, seconds, preset = sys.argv[1:]
metric = {"rmse": "root_mean_squared_error"}.get(metric, metric)
predictor = TabularPredictor(target, task, metric, path="autogluon", verbosity=0).fit(
    pd.read_csv("train.csv"),
    time_limit=float(seconds),
    presets=preset,
    # Without Ray, which listens on every interface. On two cores this also scores better.
    ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
)
test = pd.read_csv("test.csv")
if task == "regression":
    predictor.predict(test).to_frame(target).to_csv("predictions.csv", index=False)
else:
    predictor.predict_proba(test).add_prefix("proba_").to_csv("predictions.csv", index=False)
