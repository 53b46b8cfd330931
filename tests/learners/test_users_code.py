"""Plug-in learners, transformers, and what a saved member may load."""

import importlib
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge, LogisticRegression, RidgeClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler
from sklearn.tree import ExtraTreeClassifier

from stackyard.learners.catalogue import get_learner
from stackyard.learners.config import Config
from stackyard.learners.cross_validation import cross_validate
from stackyard.learners.member import Member
from stackyard.learners.plugin import SklearnLearner
from stackyard.learners.space import Float
from stackyard.problem.errors import StackyardError

OWN_MODULE = """
from sklearn.linear_model import LogisticRegression
from stackyard.learners.plugin import SklearnLearner

class Mine(LogisticRegression):
    pass

learner = SklearnLearner("mine", Mine)
"""


def plain_oof(problem, *steps):
    pipeline = make_pipeline(*steps[:-1], StandardScaler(), steps[-1])
    splits = [(split.train, split.valid) for split in problem.folds.splits]
    method = "predict_proba" if problem.labels.classes else "predict"
    oof = cross_val_predict(
        pipeline, problem.features.numbers, problem.labels.y, cv=splits, method=method
    )
    return oof.reshape(len(oof), -1)[:, -problem.labels.n_outputs :]


def reloaded(member, folder):
    member.save(folder / "member")
    return Member.load(folder / "member")


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_plug_in_equals_its_estimator(task, make_problem, tmp_path):
    problem, space = make_problem(task, mixed=False), {"tol": Float(1e-5, 0.1)}
    learner = SklearnLearner("lda", LinearDiscriminantAnalysis, space, regressor=BayesianRidge())
    result = cross_validate(problem, Config("lda", {"tol": 0.01}), learner=learner)
    plain = (BayesianRidge if task == "regression" else LinearDiscriminantAnalysis)(tol=0.01)
    imputer = SimpleImputer(strategy="median", add_indicator=True)
    assert_allclose(result.oof, plain_oof(problem, imputer, plain), rtol=1e-5, atol=1e-6)
    member = reloaded(result.member, tmp_path)
    assert_array_equal(member.predict(problem.features), result.member.predict(problem.features))
    assert {"skops", "scikit-learn"} <= set(member.libraries)
    assert member.modules == ()


def test_margins_become_probabilities_and_seeds_are_set(make_problem):
    problem = make_problem("multiclass")
    for estimator in (RidgeClassifier(), make_pipeline(ExtraTreeClassifier(min_samples_leaf=9))):
        learner = SklearnLearner("own", estimator)
        first, second = (cross_validate(problem, Config("own", {}), learner=learner) for _ in "ab")
        assert_allclose(first.oof.sum(axis=1), 1, atol=1e-5)
        assert_array_equal(first.oof, second.oof)


def test_a_plug_in_says_why_it_does_not_suit(make_problem, with_labels):
    learner = SklearnLearner("lda", LinearDiscriminantAnalysis())
    weighted = with_labels(make_problem("binary"), weight=np.ones(240))
    assert learner.unsuitable(make_problem("regression")) == "it has no regressor"
    assert learner.unsuitable(weighted) == "its fit takes no sample_weight"
    assert SklearnLearner("piped", make_pipeline(LogisticRegression())).unsuitable(weighted) is None


def test_a_user_s_class_loads_only_if_imported_or_named(make_problem, tmp_path, monkeypatch):
    (tmp_path / "own_models.py").write_text(OWN_MODULE)
    (info := tmp_path / "own-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: own\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[stackyard.learners]\nmine = own_models:learner\n")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.invalidate_caches()
    problem = make_problem("binary")
    member = cross_validate(problem, Config("mine", {})).member
    assert reloaded(member, tmp_path).modules == ("own_models",)

    del sys.modules["own_models"]
    get_learner.cache_clear()
    with pytest.raises(StackyardError, match="--plugin own_models"):
        Member.load(tmp_path / "member")
    assert "own_models" not in sys.modules
    loaded = Member.load(tmp_path / "member", trusted=["own_models"])
    assert_array_equal(loaded.predict(problem.features), member.predict(problem.features))


def squares():
    return make_pipeline(SimpleImputer(), PolynomialFeatures(include_bias=False))


def test_a_transformer_is_fitted_inside_each_fold(make_problem, tmp_path):
    problem = make_problem("binary", mixed=False, transform=squares)
    result = cross_validate(problem, Config("linear", {}))
    assert_allclose(result.oof, plain_oof(problem, squares(), LogisticRegression()), atol=1e-5)
    member = reloaded(result.member, tmp_path)
    one = member.predict(problem.features.take(np.array([4])))
    assert_allclose(one[0], result.member.predict(problem.features)[4], atol=1e-6)


def test_a_lambda_is_refused_before_it_is_lost(make_problem):
    problem = replace(make_problem("binary"), transform=lambda: FunctionTransformer(lambda X: X))
    with pytest.raises(StackyardError, match="lambda"):
        cross_validate(problem, Config("linear", {}))


@pytest.mark.parametrize("kept", [0, 3, 2000])
def test_a_damaged_member_is_named(kept, make_problem, tmp_path):
    cross_validate(make_problem("binary"), Config("linear", {})).member.save(path := tmp_path / "m")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(StackyardError, match="damaged"):
        Member.load(path)


def test_a_member_predicts_under_another_package_name(make_problem, quick_config, tmp_path):
    problem, expected = make_problem("binary", mixed=False), []
    for name in ("extra_trees", "mlp", "svm"):
        member = cross_validate(problem, quick_config(name, problem)).member
        member.save(tmp_path / name)
        expected.append(member.predict(problem.features)[0, 0])
    for folder in ("problem", "learners"):
        shutil.copytree(str(files(f"stackyard.{folder}")), tmp_path / "carried" / folder)
    np.save(tmp_path / "row.npy", problem.features.numbers[:1])
    script = """
import sys, numpy as np
sys.modules["stackyard"] = sys.modules["sklearn"] = None
from carried.learners.member import Member
from carried.problem.features import Features
row = Features(np.load("row.npy"), np.empty((1, 0), np.int32), (), np.empty((1, 0), object))
print(*(Member.load(name).predict(row)[0, 0] for name in ("extra_trees", "mlp", "svm")))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert_allclose(np.array(printed.split(), float), expected, atol=1e-5)
