"""AutoGluon on train.csv and test.csv in the working directory. Run in its own environment.

Arguments: target, task, metric, seconds, preset. It prints when it had written its predictions,
and then how fast it predicts with its models held in memory.
"""

import json
import sys
import time

import pandas as pd
from autogluon.tabular import TabularPredictor
from stopwatch import milliseconds, row_ms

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
predict = predictor.predict if task == "regression" else predictor.predict_proba
found = predict(test)
found = found.to_frame(target) if task == "regression" else found.add_prefix("proba_")
found.to_csv("predictions.csv", index=False)
done = time.time()

predictor.persist(max_memory=None)
speed = {"row_ms": row_ms(predict, test), "batch_ms": milliseconds(predict, test)}
print(json.dumps({"done": done, **speed}))
