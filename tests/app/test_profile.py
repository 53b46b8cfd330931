import html
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

from stackyard.cli.program import app
from stackyard.problem.errors import StackyardError
from stackyard.problem.labels import Labels, Task
from stackyard.problem.spec import ProblemSpec
from stackyard.problem.table import as_table
from stackyard.reports.association import explained_share, target_matrix
from stackyard.reports.columns import columns_section
from stackyard.reports.drift import measure_drift
from stackyard.reports.profile import Profile
from stackyard.reports.relations import rank_correlations
from stackyard.reports.structure import find_clusters, principal_components, structure_sections
from stackyard.reports.survey import survey_table
from stackyard.settings import Settings
from stackyard.workflows.profiling import profile

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def surveyed(frame, *target):
    return survey_table(as_table(frame), ProblemSpec(target=target))


def profiled(folder, frame, **settings):
    frame.to_csv(folder / "table.csv", index=False)
    done = profile(Settings(data=folder / "table.csv", **settings), folder / "profile.html")
    return done, html.unescape(done.path.read_text(encoding="utf-8"))


def sections(page):
    return re.findall("<h2>(.*)</h2>", page)


def test_the_command_needs_no_workspace_and_loads_neither_mlflow_nor_optuna(tmp_path, customers):
    table = customers(300).assign(**{"[red]leak\x1b[2J": lambda frame: frame.churned == "yes"})
    table.to_csv(tmp_path / "train.csv", index=False)
    table.assign(visits=table.visits + 4).to_csv(tmp_path / "test.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "stackyard", "profile", "train.csv"]
    command += ["--target", "churned", "--test", str(tmp_path / "test.csv"), "--drop", "noise"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pandas" in imported
    assert not {"mlflow", "optuna"} & imported
    assert {path.name for path in tmp_path.iterdir()} == {"train.csv", "test.csv", "profile.html"}
    assert "'[red]leak\\x1b[2J' gives the target away" in done.stdout
    assert "differ from the others in: visits." in done.stdout
    assert done.stdout.endswith("Next: stackyard run train.csv --target churned --drop noise\n")
    page = (tmp_path / "profile.html").read_text(encoding="utf-8")
    assert str(tmp_path) not in page
    assert sections(page) == [
        *("Target", "Drift", "Columns"),
        *("Correlations", "Principal components", "Clusters"),
    ]


def test_counts_and_statistics_agree_with_pandas(customers):
    table = customers(200)
    copies = table.iloc[:7]
    new_ids = table.iloc[10:13].assign(customer_id=[1, 2, 3])
    flipped = table.iloc[20:22].replace({"churned": {"yes": "no", "no": "yes"}})
    table = pd.concat([customers(400, seed=1), table, copies, new_ids, flipped], ignore_index=True)
    survey = surveyed(table, "churned")

    duplicates = Profile(survey, None).duplicates
    assert duplicates.exact == table.duplicated().sum() == 7
    assert duplicates.apart_from_id_and_target == table.iloc[:, 1:-1].duplicated().sum() == 12
    assert duplicates.conflicting == 2
    assert [each.distinct for each in survey.variables] == table.nunique().tolist()
    assert [each.missing.sum() for each in survey.variables] == table.isna().sum().tolist()
    for row in columns_section(survey).panels[0].grid.rows:
        expected = table[row[0].text].describe().iloc[1:]
        assert [float(cell) for cell in row[-7:]] == pytest.approx(expected.tolist(), rel=1e-3)


def test_long_ids_stay_distinct():
    ids = [str(10**18 + row) for row in range(40)]
    survey = surveyed(pd.DataFrame({"id": ids, "x": [1, 2] * 20}))
    assert survey.variables[0].distinct == 40
    assert Profile(survey, None).duplicates.exact == 0


def test_correlations_are_spearmans():
    random = np.random.default_rng(0)
    values = np.exp(random.normal(size=(500, 4)) @ random.normal(size=(4, 4))).round(1)
    assert rank_correlations(values) == pytest.approx(stats.spearmanr(values).statistic)
    values[random.random(values.shape) < 0.2] = np.nan
    pairwise = pd.DataFrame(values).corr("spearman").to_numpy()
    assert rank_correlations(values) == pytest.approx(pairwise, abs=0.005)


def test_components_follow_log1p_of_skewed_non_negative_columns_and_scaling():
    random = np.random.default_rng(0)
    hidden = random.normal(size=(400, 3)) @ random.normal(size=(3, 3))
    values = np.column_stack(
        [np.exp(hidden[:, 0] * 2), hidden[:, 1] + 50, np.exp(hidden[:, 2]) - 9]
    )
    found = principal_components(values)

    scaled = StandardScaler().fit_transform(
        np.column_stack([np.log1p(values[:, 0]), values[:, 1:]])
    )
    expected = PCA().fit(scaled)
    assert found.logged.tolist() == [True, False, False]
    assert found.explained == pytest.approx(expected.explained_variance_ratio_)
    assert found.scores == pytest.approx(expected.transform(scaled))


def test_the_elbow_finds_planted_clusters_and_their_target_rates():
    random = np.random.default_rng(0)
    group = np.repeat(np.arange(4), [160, 120, 80, 40])
    values = 12 * np.eye(4)[group] + random.normal(size=(400, 4)) - 20
    labels = Labels(Task.BINARY, (np.arange(400) % 4 < group).astype(int), (0, 1))

    clusters = find_clusters(values)
    assert clusters.counts.tolist() == list(range(2, 21))
    assert (clusters.elbow, clusters.is_clear) == (4, True)
    assert not find_clusters(random.normal(size=(400, 4))).is_clear
    rows = structure_sections(list("abcd"), values, labels, "")[1].panels[1].grid.rows
    rates = [(row[1], row[2].text) for row in rows]
    assert rates == [("160", "0%"), ("120", "25%"), ("80", "50%"), ("40", "75%")]


def test_a_column_gets_no_credit_for_having_many_levels():
    random = np.random.default_rng(0)
    y = random.integers(2, size=4000)
    targets = target_matrix(Labels(Task.BINARY, y, (0, 1)))
    assert explained_share(random.integers(1000, size=4000), targets) < 0.03
    noisy = np.where(random.random(4000) < 0.1, 1 - y, y)
    assert explained_share(noisy, targets) == pytest.approx(np.corrcoef(noisy, y)[0, 1] ** 2, 1e-3)


def drifting(seed, shift=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "steady": random.normal(size=1500),
            "moved": random.normal(shift, size=1500),
            "gappy": np.where(random.random(1500) < 0.3 * shift, np.nan, random.random(1500)),
            "renamed": random.choice(["a", "b", "z" if shift else "c"], 1500),
            "many_levels": [f"t{level}" for level in random.integers(3000, size=1500)],
        }
    )


def test_drift_names_what_changed_and_nothing_else():
    train, test = drifting(0), drifting(1, shift=1)
    drift = measure_drift(surveyed(train), as_table(test))
    assert sorted(drift.drifted) == ["gappy", "moved", "renamed"]
    assert drift.auc > 0.8
    moved = next(shift for shift in drift.shifts if shift.name == "moved")
    assert moved.distance == pytest.approx(stats.ks_2samp(train.moved, test.moved).statistic)


def test_rows_from_one_source_do_not_drift_though_many_levels_are_new():
    drift = measure_drift(surveyed(drifting(0)), as_table(drifting(1).drop(columns="steady")))
    assert drift.drifted == []
    assert drift.auc == pytest.approx(0.5, abs=0.05)
    assert drift.complaints == ("the table lacks these columns: steady.",)


def test_a_bad_value_is_reported_and_does_not_stop_the_page(tmp_path):
    table = pd.DataFrame({"size": [*np.arange(99) / 7, "large"], "y": [0, 1] * 49 + [1, None]})
    done, _ = profiled(tmp_path, table, target="y")
    assert "holds 'large' in row 100" in done.warnings[0]
    assert "The target is missing in 1 row" in done.warnings[1]


_RANDOM = np.random.default_rng(0)
_WORDS = [" ".join(_RANDOM.choice(["late", "parcel", "great", "refund"], 6)) for _ in range(60)]
_TWO = {"a": _RANDOM.normal(size=60), "b": _RANDOM.integers(3, size=60)}
_SHAPES = {
    "one column": ({"x": np.arange(60) / 3}, (), ["Columns"]),
    "only the target": ({"y": ["a", "b", "c"] * 20}, ("y",), ["Target", "Columns"]),
    "one row": ({"x": [1.5], "w": ["a"]}, (), ["Columns"]),
    "three rows": ({"x": [1, 2, 4], "z": [5, None, 1]}, (), ["Correlations"]),
    "empty and constant": ({"x": [None] * 60, "c": [7] * 60, **_TWO}, (), ["Clusters"]),
    "text only": ({"t": _WORDS, "y": [0, 1] * 30}, ("y",), ["Text"]),
    "regression": ({**_TWO, "y": _RANDOM.normal(size=60)}, ("y",), ["Target", "Clusters"]),
    "many classes": ({**_TWO, "y": [f"c{n % 20}" for n in range(60)]}, ("y",), ["Clusters"]),
    "multilabel": ({**_TWO, "p": [0, 1] * 30, "q": [0, 0, 1] * 20}, ("p", "q"), ["Clusters"]),
}


@pytest.mark.parametrize("shape", _SHAPES)
def test_odd_tables_get_a_page(tmp_path, shape):
    columns, target, expected = _SHAPES[shape]
    done, page = profiled(
        tmp_path, pd.DataFrame(columns), target=target, test=tmp_path / "table.csv"
    )
    assert [column.name for column in done.columns] == list(columns)
    assert set(expected) <= set(sections(page))
    assert not done.drifted
    assert not re.search(r">[^<]*\bnan\b", page)


def test_a_wide_table_shows_its_most_telling_columns_and_says_so(tmp_path):
    table = pd.DataFrame(_RANDOM.normal(size=(120, 450)).round(2)).add_prefix("g")
    _, page = profiled(tmp_path, table.assign(y=table.g449 + table.g7 / 2), target="y")
    assert "the 150 most telling of 451 columns" in page
    assert "the 400 most telling of 450 numeric columns" in page
    assert "g449" in page
    assert len(page) < 5e6


def test_the_page_never_overwrites_a_table():
    with pytest.raises(StackyardError, match=r"ends in \.html"):
        profile(Settings(data=Path("train.csv")), Path("train.csv"))


@pytest.mark.parametrize(("values", "suggested"), [([1, 2, 3] * 10, True), ([1] * 30, False)])
def test_run_is_suggested_only_for_a_table_that_it_can_learn_from(program, values, suggested):
    pd.DataFrame({"x": values, "y": [0, 1] * 15}).to_csv("rows.csv", index=False)

    result = CliRunner().invoke(app, ["profile", "rows.csv", "--target", "y"])

    assert (result.exit_code, "stackyard run" in result.output) == (0, suggested)
