"""The view that `stackyard ui` opens: an experiment's runs, best first, with their scores."""

import json
from http import HTTPStatus
from urllib.parse import urlencode

from .experiments import Experiment
from .failures import http_status
from .revisions import all_revisions, find_revision

_VIEW = "stackyard"
_SCORE = "metrics.`score`"
_COLUMNS = (
    _SCORE,
    "metrics.`fit_seconds`",
    "params.`view`",
    "attributes.`Dataset`",
    "attributes.`Models`",
)


def ranked_runs_page(experiment: Experiment) -> str:
    """A link can carry the order. Columns need a view, which MLflow keeps as a tag."""
    if not all_revisions(experiment):
        return experiment.page()
    order = {"orderByKey": _SCORE, "orderByAsc": not find_revision(experiment).greater_is_better}
    try:
        view = json.dumps({**order, "selectedColumns": _COLUMNS})
        experiment.set_tag(f"mlflow.sharedViewState.{_VIEW}", view)
    except Exception as error:
        if http_status(error) != HTTPStatus.FORBIDDEN:
            raise
        query = order | {"orderByAsc": json.dumps(order["orderByAsc"])}
        return f"{experiment.page()}&{urlencode(query)}"
    return f"{experiment.page()}&viewStateShareKey={_VIEW}"
