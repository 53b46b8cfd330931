import json

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from stackyard.model.blend import Blend
from stackyard.model.blend_combiners import Average, LinearStack
from stackyard.model.blend_estimator import EstimatorStack
from stackyard.model.blend_thresholds import Thresholds
from stackyard.problem.errors import StackyardError
from stackyard.problem.labels import Task

MEMBERS = [np.array([[0.2], [0.6]], "f4"), np.array([[0.4], [1.0]], "f4")]


def test_the_steps_run_in_order_after_loading(tmp_path):
    Blend(
        "weighted",
        ("a", "b"),
        Average(Task.BINARY, np.array([[0.75], [0.25]])),
        LinearStack(Task.BINARY, np.array([[2.0]]), np.zeros(1), floor=0.0),
        Thresholds(Task.BINARY, np.array([0.05])),
    ).save(tmp_path)
    blend = Blend.load(tmp_path)
    prediction = blend.predict(MEMBERS)
    # The means 0.25 and 0.7 are odds of 1/3 and 7/3, which the calibration squares.
    np.testing.assert_allclose(prediction.scores[:, 0], [1 / 10, 49 / 58], rtol=1e-5)
    assert prediction.decisions.tolist() == [1, 1]
    assert (blend.description, blend.libraries) == ("weighted + calibration + threshold", ())


def test_a_saved_stacker_imports_no_module_that_the_user_has_not_named(tmp_path):
    tree = DecisionTreeRegressor().fit(np.hstack(MEMBERS), [3, 5])
    blend = Blend(
        "stack", ("a", "b"), EstimatorStack(Task.REGRESSION, [tree], np.ones((1, 1), bool))
    )
    blend.save(tmp_path)
    assert Blend.load(tmp_path).predict(MEMBERS).decisions.tolist() == [3, 5]
    assert (blend.weights, blend.libraries) == (None, ("scikit-learn", "skops"))
    description = json.loads((tmp_path / "blend.json").read_text())
    description["combiner"]["estimators"].append("a_strangers_module.Model")
    (tmp_path / "blend.json").write_text(json.dumps(description))
    with pytest.raises(StackyardError, match="a_strangers_module"):
        Blend.load(tmp_path)
