"""The gate on real versions. Most tests skip the load check, which costs a new process."""

import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score
from typer.testing import CliRunner

import stackyard
from stackyard.cli.program import app
from stackyard.ensemble.gate import Policy, gate
from stackyard.problem.errors import StackyardError
from stackyard.problem.reading import read_table
from stackyard.settings import Settings
from stackyard.studies.warm_pool import pool_for_fit
from stackyard.tracking.probes import Probe, trying_elsewhere
from stackyard.tracking.registry import Registry
from stackyard.workflows import promoting, running
from stackyard.workflows.examining import Examination, check_inputs
from stackyard.workflows.inheriting import inherit
from stackyard.workflows.observer import SILENT
from stackyard.workflows.pairing import Contender
from stackyard.workflows.preparing import read_problem
from stackyard.workflows.services import connect

FULL, BLIND, GROWN, WIDER = 1, 2, 3, 4


def train(file, **options):
    quick = {"learners": ["linear"], "trials": 1, "folds": 3, "workers": 1, "method": "best"}
    settings = Settings(data=Path(file), name="churn", target=["churned"], **quick, **options)
    with pool_for_fit(1) as pool:
        running.run(settings, pool, time.monotonic())


def command(*words, code=0):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(scope="module")
def built(tmp_path_factory, customers):
    """Four versions: all columns; without the best one; more rows; a new column and a holdout."""
    folder = tmp_path_factory.mktemp("versions")
    first, later = customers(300), customers(200, seed=1)
    both = pd.concat([first, later]).sample(frac=1, random_state=0)
    first.to_csv(folder / "first.csv", index=False)
    later.to_csv(folder / "later.csv", index=False)
    both.to_csv(folder / "both.csv", index=False)
    both.assign(region=np.arange(500) % 7).to_csv(folder / "wider.csv", index=False)
    customers(400, seed=2).assign(region=1, worth=np.arange(400) % 5).to_csv(
        folder / "fresh.csv", index=False
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        train("first.csv")
        train("first.csv", drop=["v(g)"])
        train("both.csv")
        train("wider.csv", holdout=0.2)
    return folder


@pytest.fixture
def registry(program, built):
    shutil.copytree(built, program.folder, dirs_exist_ok=True)
    with connect() as services:
        yield Registry(services.tracker, "churn")


def compare(registry, champion, challenger, on=None, **settings):
    old, new = registry.find(str(champion)), registry.find(str(challenger))
    examination = Examination(
        registry, new, old, on and read_table(on), Settings(**settings), SILENT
    )
    checks, figures = examination.compare(Contender(new.run_id, registry.folder(new)))
    return gate(checks, figures, Policy())


def failures(verdict):
    return {check.name: check.detail for check in verdict.checks if not check.passed}


def auc(version, file, weight=None):
    rows = pd.read_csv(file)
    chance = stackyard.load(f"churn/{version}").predict(rows)["proba_yes"]
    return roc_auc_score(rows["churned"] == "yes", chance, sample_weight=weight and rows[weight])


def test_promote_refuse_force_and_roll_back(registry, program, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "scheduler")
    first = promoting.promote(Settings(), FULL)
    assert (first.outcome, [check.name for check in first.checks]) == ("promoted", ["loads"])
    assert "reproduces" in first.checks[0].detail
    assert promoting.promote(Settings(), FULL).outcome == "unchanged"

    refused = command("promote", "--version", BLIND, code=3)
    listed = {each.version: each for each in promoting.versions(None).versions}
    assert f"roc_auc {listed[BLIND].score:.5g}" in refused.stdout
    assert f"champion's {listed[FULL].score:.5g}" in refused.stdout
    assert "still version 1" in refused.stderr
    assert (listed[FULL].aliases, listed[BLIND].gate) == (("champion",), "refused")

    assert promoting.promote(Settings(), BLIND, Policy(force=True)).waived == ("score",)
    assert promoting.rollback(None, dry_run=True).version == FULL
    assert registry.aliases()["champion"] == BLIND
    assert (
        json.loads(command("rollback", "--json").stdout)["version"]
        == registry.aliases()["champion"]
        == FULL
    )

    forced = json.loads(program.mlflow().get_model_version("churn", "2").tags["stackyard.move.2"])
    assert (forced["by"], forced["previous"]) == ("scheduler", FULL)
    assert forced["evidence"]["figures"]["challenger"] == pytest.approx(listed[BLIND].score)
    shown = command("versions").stdout
    assert all(words in shown for words in ("rolled back", "forced", "restored", "linear-1"))


def test_a_dry_run_changes_nothing(registry):
    registry.set_alias("champion", BLIND)
    before = registry.versions()

    policy = Policy(allow_new_columns=True, require_gain=True)
    result = promoting.promote(Settings(), FULL, policy, dry_run=True)

    assert (result.outcome, result.waived) == ("passed", ("inputs",))
    assert registry.versions() == before


def test_new_rows_are_those_that_the_champion_never_saw(registry):
    figures = compare(registry, FULL, GROWN).figures

    assert (figures.rows, figures.basis) == (200, "new since the champion")
    assert figures.champion == pytest.approx(auc(FULL, "later.csv"))
    evidence = Contender("", registry.folder(registry.find(str(GROWN)))).evidence
    both = pd.read_csv("both.csv")
    new = (both["customer_id"] >= 200_000).to_numpy()
    cross_fitted = roc_auc_score(both["churned"][new] == "yes", evidence.prediction.scores[new])
    assert figures.challenger == pytest.approx(cross_fitted)


def test_new_rows_are_found_across_a_new_column_and_in_a_holdout(registry):
    verdict = compare(registry, FULL, WIDER)

    assert verdict.figures.rows == 200
    assert verdict.figures.champion == pytest.approx(auc(FULL, "later.csv"))
    assert verdict.figures.challenger == pytest.approx(verdict.figures.champion, abs=0.05)
    assert "region" in failures(verdict)["inputs"]


def test_rows_that_repeat_old_ones_are_new_but_groups_that_the_champion_knows_are_not(
    registry, customers
):
    rows = customers(550)[["plan", "member", "churned"]]
    # Rows 300 to 399 return to old households. The table has only twelve distinct rows.
    rows["household"] = np.r_[np.arange(400) % 100, 100 + np.arange(150) // 3]
    for size in (300, 550):
        rows.head(size).to_csv("few_values.csv", index=False)
        train("few_values.csv", group="household")

    assert compare(registry, WIDER + 1, WIDER + 2).figures.rows == 150


@pytest.mark.parametrize(
    ("champion", "challenger", "on", "words"),
    [
        (GROWN, FULL, None, "no rows that are new"),
        (WIDER, GROWN, None, "champion reads region"),
        (FULL, GROWN, "later.csv", "trained on every row"),
    ],
)
def test_with_nothing_to_compare_on_it_says_what_it_needs(
    registry, champion, challenger, on, words
):
    verdict = compare(registry, champion, challenger, on)

    assert not verdict.passed
    assert words in failures(verdict)["score"]
    assert "--on" in failures(verdict)["score"]


def test_a_labelled_file_is_used_without_the_rows_that_either_trained_on(registry):
    mixed = pd.concat([pd.read_csv("wider.csv").assign(worth=1), pd.read_csv("fresh.csv")])
    mixed.to_parquet("mixed.parquet")

    figures = compare(registry, FULL, GROWN, "mixed.parquet", weight="worth").figures

    assert figures.rows == 400
    assert figures.champion == pytest.approx(auc(FULL, "fresh.csv", "worth"))
    assert figures.challenger == pytest.approx(auc(GROWN, "fresh.csv", "worth"))
    assert compare(registry, GROWN, FULL, "mixed.parquet").figures.rows == 400


def test_an_output_column_that_is_lost_fails_the_inputs_check(registry):
    champion = Contender("", registry.folder(registry.find(str(FULL))))
    schema = champion.schema
    respelt = replace(schema, target=replace(schema.target, classes=("no", "Yes")))

    assert check_inputs(champion, schema).passed
    for changed, lost in ((respelt, "proba_yes"), (replace(schema, id_column=None), "customer_id")):
        check = check_inputs(champion, changed)
        assert not check.passed
        assert f"lack {lost}," in check.detail


@pytest.mark.filterwarnings("ignore:Ids in column")
@pytest.mark.parametrize("kept", [True, False])
def test_like_keeps_the_earlier_id_column_if_the_table_has_it(registry, kept):
    rows = pd.read_csv("later.csv").assign(customer_id=np.arange(200) // 2)
    rows.drop(columns=[] if kept else "customer_id").to_csv("next.csv", index=False)

    settings, optional = inherit(Settings(data=Path("next.csv"), like="churn/1"), SILENT)

    schema = read_problem(settings, SILENT, optional).schema
    assert (schema.id_column, len(schema.columns)) == ("customer_id" if kept else None, 5)


def test_a_file_without_the_target_is_an_error_not_a_refusal(registry):
    pd.read_csv("fresh.csv").drop(columns="churned").to_csv("bare.csv", index=False)

    with pytest.raises(StackyardError, match=r"'churned' is not in bare\.csv"):
        compare(registry, FULL, GROWN, "bare.csv")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("has_probabilities", [True, False])
def test_the_champion_may_be_any_pyfunc_model(registry, program, has_probabilities):
    import mlflow.sklearn
    from sklearn.linear_model import LogisticRegression, RidgeClassifier

    rows, fresh, columns = pd.read_csv("first.csv"), pd.read_csv("fresh.csv"), ["visits", "noise"]
    old = LogisticRegression() if has_probabilities else RidgeClassifier()
    old.fit(rows[columns], rows["churned"])
    mlflow.sklearn.save_model(old, "old", pip_requirements=[], serialization_format="cloudpickle")
    number = program.mlflow().create_model_version("churn", (program.folder / "old").as_uri())

    assert "--on" in failures(compare(registry, number.version, FULL))["score"]
    verdict = compare(registry, number.version, FULL, "fresh.csv")

    assert list(failures(verdict)) == ["inputs"]
    assert "member, plan, v(g)" in failures(verdict)["inputs"]
    if has_probabilities:
        expected = roc_auc_score(fresh["churned"], old.predict_proba(fresh[columns])[:, 1])
    else:
        expected = accuracy_score(fresh["churned"], old.predict(fresh[columns]))
    assert verdict.figures.champion == pytest.approx(expected)
    assert verdict.figures.metric == ("roc_auc" if has_probabilities else "accuracy")


def test_probe_rows_are_made_up_and_tell_models_apart(registry):
    folder = registry.folder(registry.find(str(FULL)))
    probe = Probe.load(folder)

    assert not {*probe.frame["v(g)"].dropna()} & {*pd.read_csv("first.csv")["v(g)"]}
    assert probe.mismatch(stackyard.load(f"churn/{FULL}").predict) is None
    assert "differs" in probe.mismatch(stackyard.load(f"churn/{GROWN}").predict)


def test_the_load_check_runs_the_code_that_the_model_carries(registry, tmp_path):
    folder = shutil.copytree(registry.folder(registry.find(str(FULL))), tmp_path / "a%20b")
    (source,) = folder.glob("code/*/learners/member.py")
    source.write_text(source.read_text() + BROKEN_CODE)

    with trying_elsewhere(folder, []) as fault:
        assert "differs from what was stored" in fault()


BROKEN_CODE = """
_right = predict_members
def predict_members(members, features):
    return [0.99 * scores for scores in _right(members, features)]
"""


def test_an_altered_model_is_neither_promoted_nor_restored(registry):
    folder = registry.folder(registry.find(str(FULL)))
    promoting.move_champion(registry, "promote", FULL, None)
    promoting.move_champion(registry, "promote", GROWN, FULL)
    (folder / "data/members/0.zip").write_bytes(b"cut")

    result = promoting.promote(Settings(), FULL)

    assert result.outcome == "refused"
    assert "altered" in result.checks[0].detail
    with pytest.raises(StackyardError, match="altered"):
        promoting.rollback(None)
    assert registry.aliases()["champion"] == GROWN
