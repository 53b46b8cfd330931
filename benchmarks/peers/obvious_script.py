"""What users write by hand: TPE over the learners, `cross_val_predict`, MLflow, a linear stack.

It reads train.csv and test.csv in the working directory. Arguments: target, task, metric, seconds.
"""

import json
import sys
import time
import warnings
from typing import Any

import mlflow
import numpy as np
import optuna
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, metrics, neighbors, neural_network, svm
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

SHARE_FOR_TUNING = 0.8
MOST_SVM_ROWS = 6000

warnings.simplefilter("ignore")
target, task, metric, seconds = sys.argv[1:]
regression = task == "regression"
train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
X, y = train.drop(columns=target), train[target].to_numpy()
classes, y = ((), y) if regression else np.unique(y, return_inverse=True)
folds = (KFold if regression else StratifiedKFold)(5, shuffle=True, random_state=0)
method = "predict" if regression else "predict_proba"
KINDS = {
    "lightgbm": (LGBMClassifier, LGBMRegressor),
    "xgboost": (XGBClassifier, XGBRegressor),
    "catboost": (CatBoostClassifier, CatBoostRegressor),
    "random_forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    "extra_trees": (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
    "hist": (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
    "linear": (linear_model.LogisticRegression, linear_model.Ridge),
    "knn": (neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor),
    "mlp": (neural_network.MLPClassifier, neural_network.MLPRegressor),
    **({"svm": (svm.SVC, svm.SVR)} if len(y) <= MOST_SVM_ROWS else {}),
}


def parameters(trial: optuna.Trial, name: str) -> dict[str, Any]:
    def real(key: str, low: float, high: float) -> dict[str, float]:
        return {key: trial.suggest_float(f"{name}.{key}", low, high, log=True)}

    def whole(key: str, low: int, high: int) -> dict[str, int]:
        return {key: trial.suggest_int(f"{name}.{key}", low, high, log=True)}

    if name in ("lightgbm", "xgboost", "catboost"):
        shared = real("learning_rate", 0.02, 0.2) | whole("n_estimators", 100, 500)
        if name == "lightgbm":
            shared |= whole("num_leaves", 4, 128) | real("colsample_bytree", 0.4, 1)
            return shared | {"verbose": -1, "n_jobs": 1}
        if name == "xgboost":
            return shared | whole("max_depth", 3, 9) | real("colsample_bytree", 0.4, 1)
        return shared | whole("depth", 4, 8) | {"verbose": 0, "allow_writing_files": False}
    if name in ("random_forest", "extra_trees"):
        return whole("min_samples_leaf", 1, 20) | real("max_features", 0.1, 1)
    if name == "hist":
        return real("learning_rate", 0.02, 0.2) | whole("max_leaf_nodes", 4, 128)
    if name == "linear":
        return real("alpha" if regression else "C", 0.01, 100)
    if name == "knn":
        return whole("n_neighbors", 3, 100) | {"weights": "distance"}
    if name == "mlp":
        return real("alpha", 1e-5, 0.1) | {"early_stopping": True, "max_iter": 60}
    return real("C", 0.1, 100) | ({} if regression else {"probability": True})


def pipeline(name: str, params: dict[str, Any]) -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=50, sparse_output=False)
    columns = [("numbers", numbers, make_column_selector(dtype_include="number"))]
    model = KINDS[name][regression](**params)
    if regression:
        model = TransformedTargetRegressor(model, transformer=StandardScaler())
    return make_pipeline(ColumnTransformer(columns, remainder=levels), model)


def loss(scores: np.ndarray) -> float:
    if metric == "roc_auc":
        return 1 - metrics.roc_auc_score(y, scores[:, 1])
    return (metrics.root_mean_squared_error if regression else metrics.log_loss)(y, scores)


def stacked(predictions: list[np.ndarray]) -> np.ndarray:
    return np.column_stack([p if regression else np.log(p.clip(1e-4)) for p in predictions])


best: dict[str, tuple[float, Any, np.ndarray]] = {}


def objective(trial: optuna.Trial) -> float:
    name = trial.suggest_categorical("learner", list(KINDS))
    model = pipeline(name, parameters(trial, name))
    with mlflow.start_run():
        oof = cross_val_predict(model, X, y, cv=folds, method=method, n_jobs=-1)
        value = loss(oof)
        np.save("oof.npy", oof)
        mlflow.log_params(trial.params)
        mlflow.log_metric("loss", value)
        mlflow.log_artifact("oof.npy")
    if name not in best or value < best[name][0]:
        best[name] = value, model, oof
    return value


mlflow.set_tracking_uri("sqlite:///mlflow.db")
study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, timeout=SHARE_FOR_TUNING * float(seconds))

stack = linear_model.Ridge() if regression else linear_model.LogisticRegression(C=0.1, max_iter=300)
stack.fit(stacked([oof for _, _, oof in best.values()]), y)
members = [getattr(model.fit(X, y), method)(test) for _, model, _ in best.values()]
names = [target] if regression else [f"proba_{label}" for label in classes]
found = pd.DataFrame(getattr(stack, method)(stacked(members)), columns=names)
found.to_csv("predictions.csv", index=False)
print(json.dumps({"done": time.time()}))
