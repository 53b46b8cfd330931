"""The `serve` service of the Compose file, and promotions that share nothing but the server."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import requests

from stackyard.tracking.history import ChampionChangedError, History, move_champion
from stackyard.tracking.registry import Registry
from stackyard.tracking.runs import REVISION
from stackyard.workflows.services import connect


@pytest.fixture
def registry(stack, trained, monkeypatch, request):
    """Five versions of the trained model, on the server."""
    with connect() as services:
        local = Registry(services.tracker, "churn")
        folder = local.folder(local.find())
    for name, value in stack.client_environment().items():
        monkeypatch.setenv(name, value)
    with connect() as services:
        tracker, name = services.tracker, request.node.name
        run = tracker.start_run(tracker.client.create_experiment(name), "ensemble", {})
        run.upload(folder)
        registry = Registry(tracker, name)
        for _ in range(5):
            registry.register(run, "", {REVISION: run.id})
        move_champion(registry, "promote", 1, None)
        yield registry


def test_one_of_several_promotions_wins(registry):
    together = threading.Barrier(4)

    def contend(number):
        together.wait()
        try:
            return move_champion(registry, "promote", number, 1).version
        except ChampionChangedError:
            return 0

    with ThreadPoolExecutor(4) as threads:
        *losers, winner = sorted(threads.map(contend, [2, 3, 4, 5]))

    history = History.read(registry)
    assert losers == [0, 0, 0]
    assert [move.version for move in history.moves] == [1, winner] == [1, history.champion]


def test_it_serves_through_an_outage_and_then_follows_the_champion(stack, registry, wait_until):
    body, expected = pd.read_csv("new.csv").to_csv(index=False), pd.read_csv("predictions.csv")

    def version():
        url = f"{stack.url('serve')}/invocations"
        answer = requests.post(url, body, headers={"Content-Type": "text/csv"})
        predictions = pd.DataFrame(answer.json()["predictions"])
        pd.testing.assert_frame_equal(predictions, expected, atol=1e-6)
        return answer.headers["X-Model-Version"]

    def has_noticed():
        assert version() == "1"
        return "Still serving version 1" in stack.log("serve")

    stack.configure(SERVE_MODEL=registry.name)
    try:
        stack.start("serve", MLFLOW_HTTP_REQUEST_MAX_RETRIES="0")
        stack.stop("mlflow", kill=True)
        wait_until(has_noticed)
        stack.start("mlflow")
        move_champion(registry, "promote", 2, 1)
        wait_until(lambda: requests.get(f"{stack.url('serve')}/model").json()["version"] == 2)
        assert version() == "2"
    finally:
        stack.stop("serve")
        stack.configure()
        stack.start("mlflow")
    assert stack.environment("serve")["MLFLOW_TRACKING_PASSWORD"] not in stack.log("serve")
