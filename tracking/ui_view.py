"""The view that `stackyard ui` opens: runs nested under their learner, with their scores."""

import json
from http import HTTPStatus

from .experiments import Experiment
from .failures import http_status

_NAME = "stackyard"
_COLUMNS = ("metrics.`score`", "params.`view`", "params.`method`", "attributes.`Dataset`")
# It sets no order, because MLflow nests runs only while they are sorted by date.
_VIEW = {
    "selectedColumns": _COLUMNS,
    "columnOrder": ("1", "attributes.`Run Name`", "runDateAndNestInfo", *_COLUMNS),
    "columnWidths": {"attributes.`Run Name`": 240, **dict.fromkeys(_COLUMNS[:-1], 180)},
}


def scored_runs_page(experiment: Experiment) -> str:
    """A link cannot choose columns. A saved view can, and MLflow keeps those as tags."""
    try:
        experiment.set_tag(f"mlflow.sharedViewState.{_NAME}", json.dumps(_VIEW))
    except Exception as error:
        if http_status(error) != HTTPStatus.FORBIDDEN:
            raise
        return experiment.page()
    return f"{experiment.page()}&viewStateShareKey={_NAME}"
