"""scikit-learn's own checks. The manual's table says which of them must fail."""

import re
from pathlib import Path

import pytest
from sklearn.utils.estimator_checks import check_estimator

from stackyard import StackyardClassifier, StackyardRegressor

PAGE = Path(__file__).parents[2] / "docs" / "python-api.md"
EXCEPTIONS = dict(re.findall(r"(?m)^\| `(check_\w+)` \| (.+) \|$", PAGE.read_text("utf-8")))
# scikit-learn itself passes over these: they are for features that the estimators do not have.
NOT_APPLICABLE = {
    "check_array_api_input",
    "check_classifiers_multilabel_output_format_decision_function",
}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def outcomes(kind, **options):
    estimator = kind(sampler="grid", space={"linear": {"tol": [1e-4]}}, cv=2, workers=1)
    results = check_estimator(estimator, expected_failed_checks=EXCEPTIONS, on_skip=None, **options)
    return {(result["check_name"], result["status"]) for result in results}


def test_the_api_checks():
    assert {status for _, status in outcomes(StackyardClassifier, legacy=False)} == {"passed"}


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", [StackyardClassifier, StackyardRegressor])
def test_every_check(kind):
    found = outcomes(kind)

    assert {name for name, status in found if status == "xfail"} == EXCEPTIONS.keys()
    assert {name for name, status in found if status == "skipped"} <= NOT_APPLICABLE
