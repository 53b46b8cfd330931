import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from stackyard.problem.errors import StackyardError
from stackyard.settings import Settings
from stackyard.tracking.history import ChampionChangedError, History, _user, move_champion
from stackyard.tracking.registry import Registry
from stackyard.tracking.workspace import Workspace
from stackyard.workflows import promoting
from stackyard.workflows.browsing import without_login
from stackyard.workflows.ensembling import ensemble
from stackyard.workflows.inspecting import status
from stackyard.workflows.services import connect

PASSED = {"waived": []}


@pytest.fixture
def registry(trained):
    """Five versions of one model."""
    client = trained.mlflow()
    first = client.get_model_version("churn", "1")
    for _ in range(4):
        client.create_model_version("churn", first.source, first.run_id, first.tags)
    with connect() as services:
        yield Registry(services.tracker, "churn")


def promote(registry, *numbers):
    for number in numbers:
        move_champion(registry, "promote", number, registry.aliases().get("champion"), PASSED)


def standings():
    return {each.version: each.gate for each in promoting.versions(None).versions if each.gate}


def test_each_rollback_goes_one_champion_further_back(registry):
    promote(registry, 1, 2, 3)
    assert promoting.rollback(None).version == 2
    promote(registry, 4)

    assert [promoting.rollback(None).version for _ in range(2)] == [2, 1]
    with pytest.raises(StackyardError, match="no earlier champion"):
        promoting.rollback(None)
    assert standings() == {1: "restored", 2: "rolled back", 3: "rolled back", 4: "rolled back"}


def test_an_alias_moved_by_hand_shows_as_ungated_and_is_followed(registry, trained):
    promote(registry, 1, 2)
    trained.mlflow().set_registered_model_alias("churn", "champion", "3")
    assert standings() == {1: "passed", 2: "passed", 3: "ungated"}
    assert promoting.rollback(None, dry_run=True).version == 2

    promote(registry, 4)

    assert [promoting.rollback(None).version for _ in range(3)] == [3, 2, 1]


def test_rollback_steps_over_a_deleted_version_and_restores_a_removed_alias(registry, trained):
    promote(registry, 1, 2, 3)
    trained.mlflow().delete_model_version("churn", "2")
    assert promoting.rollback(None).version == 1

    trained.mlflow().delete_registered_model_alias("churn", "champion")

    assert promoting.rollback(None).version == 1


def test_of_promotions_at_the_same_moment_exactly_one_wins(registry):
    promote(registry, 1)
    together = threading.Barrier(4)

    def contend(number):
        together.wait()
        try:
            return move_champion(registry, "promote", number, 1, PASSED).version
        except ChampionChangedError as error:
            return -error.exit_code

    with ThreadPoolExecutor(4) as threads:
        *losers, winner = sorted(threads.map(contend, [2, 3, 4, 5]))

    history = History.read(registry)
    assert losers == [-3, -3, -3]
    assert [(move.previous, move.version) for move in history.moves] == [(None, 1), (1, winner)]
    assert (history.champion, history.ungated) == (winner, False)


def test_a_promotion_that_died_in_its_turn_does_not_block_the_next(registry, trained):
    run_id = registry.find("1").run_id
    trained.mlflow().log_param(run_id, "stackyard.turn.1", f"{time.time() - 3600} dead")

    promote(registry, 2)

    assert [(move.step, move.version) for move in History.read(registry).moves] == [(2, 2)]


def test_another_teams_model_is_left_alone_until_it_is_adopted(trained):
    client = trained.mlflow()
    client.create_registered_model("theirs")
    client.create_model_version("theirs", (trained.folder / "elsewhere").as_uri())
    client.set_registered_model_alias("theirs", "champion", "1")
    with pytest.raises(StackyardError, match="not made by Stackyard"):
        promoting.promote(Settings(name="theirs"), 1)

    ensemble(Settings(model_name="theirs", method="best"))

    found = promoting.versions("churn")
    assert found == promoting.versions("theirs")
    assert [(each.version, each.aliases, each.gate) for each in found.versions] == [
        (2, ("challenger",), None),
        (1, ("champion",), "ungated"),
    ]


def test_a_retried_promote_does_not_undo_a_rollback(registry):
    registry.set_alias("challenger", 2)
    promote(registry, 1, 2)
    promoting.rollback(None)

    result = promoting.promote(Settings())

    assert (result.outcome, registry.aliases()["champion"]) == ("refused", 1)
    assert "--version 2" in result.checks[0].detail
    assert promoting.promote(Settings(), 2).outcome == "promoted"


def test_a_login_in_the_address_is_recorded_and_kept_out_of_links(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "other")
    address = "http://ann%40team:secret@127.0.0.1:5000/mlflow"
    tracker = SimpleNamespace(workspace=Workspace(tmp_path, None, address))

    assert _user(Registry(tracker, "churn")) == "ann@team"
    assert without_login(address) == "http://127.0.0.1:5000/mlflow"


def test_status_counts_from_mlflow_when_the_study_database_is_gone(trained):
    before = status(None).progress
    for file in trained.folder.glob(".stackyard/optuna.db*"):
        file.unlink()

    after = status(None).progress

    assert after.trials == before.trials
    assert after.trials.finished == 8
    assert after.learners == before.learners
    assert not Workspace.locate().study_database.exists()
    with connect() as services:
        assert not services.ledger.budgets("churn", only_open=True)
    assert status(None).progress == after
