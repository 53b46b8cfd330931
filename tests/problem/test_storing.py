import sys

import numpy as np
import pytest
from scipy import sparse

from stackyard.problem import storing
from stackyard.problem.building import build_from_arrays, user_code
from stackyard.problem.errors import StackyardError
from stackyard.problem.reading import read_table
from stackyard.problem.spec import ProblemSpec
from stackyard.problem.table import as_table


def restored(problem, folder, plugins=None):
    storing.save_outline(problem.outline, folder)
    storing.save_features(problem.features, folder / "features")
    outline = storing.load_outline(folder, plugins)
    return storing.restore_problem(outline, storing.load_features(folder / "features"), plugins)


@pytest.mark.parametrize(
    "settings",
    [{}, {"time_column": "joined", "holdout": 0.2}, {"group": "comment", "weight": "member"}],
)
def test_a_problem_comes_back_whole(settings, customers, build, tmp_path, assert_same_features):
    problem = build(customers[:70], "churn", extra=customers[70:], **settings)
    again = restored(problem, tmp_path)
    assert_same_features(again.features, problem.features)
    assert (again.schema, again.metric) == (problem.schema, problem.metric)
    for part in ("ids", "source_rows", "row_hashes", "fingerprint", "rows_fingerprint"):
        np.testing.assert_equal(getattr(again, part), getattr(problem, part))
    np.testing.assert_equal(vars(again.labels), vars(problem.labels))
    np.testing.assert_equal(*([vars(s) for s in p.folds.splits] for p in (again, problem)))
    np.testing.assert_equal(*((p.folds.holdout, p.folds.forward) for p in (again, problem)))


def test_sparse_features_come_back(tmp_path):
    X = sparse.random(20, 50, density=0.1, random_state=0)
    problem = build_from_arrays(X, [0, 1] * 10, ProblemSpec())
    assert (restored(problem, tmp_path).features.sparse != X).nnz == 0


@pytest.mark.parametrize("name", ["features", "rows.npz", "schema.json"])
def test_a_truncated_file_is_an_error(name, customers, build, tmp_path):
    restored(build(customers, "churn"), tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:100])
    with pytest.raises(StackyardError, match="damaged"):
        storing.load_outline(tmp_path)
        storing.load_features(tmp_path / "features")


def test_a_worker_rebuilds_from_the_same_table_only(customers, build, saved):
    customers.loc[4, "churn"] = None
    outline = build(customers, "churn").outline
    table = read_table(saved(customers.to_csv(index=False, sep=";", decimal=",")))
    assert storing.rebuild_problem(outline, table).fingerprint == outline.fingerprint
    for changed in (customers[1:], customers.assign(age=1), customers.assign(churn="no")):
        with pytest.raises(StackyardError, match="does not match the fingerprint"):
            storing.rebuild_problem(outline, as_table(changed))


def test_stored_code_is_looked_up_and_never_imported(
    customers, build, saved, tmp_path, monkeypatch
):
    saved(
        "def my_loss(y, p):\n    return 0.5\ndef make():\n    return 'transformer'\n", "own_code.py"
    )
    monkeypatch.syspath_prepend(tmp_path)
    problem = build(customers, "churn", metric="own_code:my_loss", transform="own_code:make")
    plugins = user_code(problem.spec)
    assert problem.plugins == tuple(plugins) == ("own_code:my_loss", "own_code:make")
    del sys.modules["own_code"]
    for given in plugins:
        (missing,) = plugins.keys() - {given}
        with pytest.raises(StackyardError, match=f"--plugin {missing}"):
            restored(problem, tmp_path, {given: plugins[given]})
    again = restored(problem, tmp_path, plugins)
    assert (again.transform(), again.metric.name) == ("transformer", "own_code:my_loss")
    assert "own_code" not in sys.modules


def test_a_stored_table_reads_as_before(customers, build, saved, tmp_path, assert_same_features):
    schema = build(customers, "churn").schema
    mixed = customers.astype(object)
    mixed.loc[0, ["age", "member"]] = ["?", "yes"]
    text = customers.to_csv(index=False, sep=";", decimal=",")
    for table in (as_table(customers), as_table(mixed), read_table(saved(text))):
        storing.save_table(table, tmp_path / "stored")
        again = storing.load_table(tmp_path / "stored")
        assert_same_features(schema.features(again), schema.features(table))
        assert schema.ids(again).tolist() == customers["customer_id"].tolist()
