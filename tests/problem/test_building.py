import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from stackyard.problem.building import build_from_arrays
from stackyard.problem.errors import StackyardError
from stackyard.problem.reading import read_table
from stackyard.problem.spec import ProblemSpec


def with_target(values, name="y"):
    return pd.DataFrame({"x": np.random.default_rng(0).random(len(values)), name: values})


@pytest.mark.parametrize(
    ("name", "values", "task", "classes"),
    [
        ("y", [*range(3, 10)], "multiclass", (3, 4, 5, 6, 7, 8, 9)),
        ("y", [*range(40)], "regression", ()),
        ("label", [*range(12)], "multiclass", tuple(range(12))),
        ("orderCount", [0, 1, 2, 3], "regression", ()),
        ("y", [100, 250, 999], "regression", ()),
        ("y", [0.5, 1, 1.5], "regression", ()),
        ("y", ["1,5", "2", "NA", "3"], "regression", ()),
        ("y", ["None", "NA", "Mild"], "multiclass", ("Mild", "NA", "None")),
        ("y", ["F", "N", "T"], "multiclass", ("F", "N", "T")),
        ("y", ["1", "2", "3+"], "multiclass", ("1", "2", "3+")),
        ("y", ["1", "0", "NA", "?"], "binary", ("0", "1")),
        ("y", [1, 1, 1, -1], "binary", (-1, 1)),
        ("y", ["Y", "Y", "N", "NA"], "binary", ("N", "Y")),
        ("y", ["fraud", "legit", "legit"], "binary", ("legit", "fraud")),
        ("y", ["cat", "dog"], "binary", ("cat", "dog")),
    ],
)
def test_task_and_classes_are_inferred(name, values, task, classes, build):
    schema = build(with_target(values * 5, name), name).schema
    assert (schema.task, schema.classes) == (task, classes)


def test_task_and_positive_can_be_named(build):
    assert build(with_target([1, 2, 3] * 5), task="regression").labels.y.dtype == np.float64
    assert len(build(with_target([*range(40)] * 2), task="multiclass").labels.classes) == 40
    labels = build(with_target([0, 1] * 5), positive="0").labels
    assert (labels.classes, labels.y[:2].tolist()) == ((1, 0), [1, 0])


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (["a", "a", None], {}, "only one value, 'a'"),
        ([2.5, 2.5], {"task": "regression"}, "only one value"),
        ([None, None], {}, "no values"),
        ([1.5, 2.5, np.inf], {}, "row 3, which is too large"),
        ([*np.arange(50) / 3, "oops"], {}, "'oops' in row 51"),
        ([f"c{n}" for n in range(1001)], {}, "limit is 1,000"),
        (["a", "b", "c"], {"task": "binary"}, "needs two classes"),
        (["a", "b", "c"], {"positive": "a"}, "--positive is for two classes"),
        (["good", "bad"], {"positive": "god"}, "Did you mean 'good'"),
        ([0, 1], {"task": "binry"}, "Did you mean 'binary'"),
        ([0, 1], {"metric": "roc_auk"}, "Did you mean 'roc_auc'"),
        ([0, 1], {"drop": ("y",)}, "both --target and --drop"),
        ([0, 1], {"drop": ("x",)}, "No column .* is left"),
        ([0, 1], {"group": "shop"}, "Column 'shop' is not in"),
        ([0, 1], {"folds": 1}, "at least 2"),
        ([0, 1], {"folds": 3}, "at least 3 rows"),
        ([0, 1], {"holdout": 20}, "such as 0.2"),
        ([0, 1], {"gap": "1d"}, "--gap needs --time-column"),
    ],
)
def test_what_cannot_be_learnt_is_refused(values, settings, message, build):
    with pytest.raises(StackyardError, match=message):
        build(with_target(values), **settings)


def test_what_is_left_out_is_counted_and_named(customers, build):
    frame = customers.assign(same="x", empty=None, token=[f"t{n}" for n in range(80)], w=2.0)
    frame.loc[[0, 5], "churn"] = None
    problem = build(frame, "churn", drop=("age",), weight="w")
    assert [c.name for c in problem.schema.columns] == [
        "joined",
        "v(g)",
        "city",
        "member",
        "comment",
    ]
    assert problem.source_rows.tolist() == [row for row in range(80) if row not in (0, 5)]
    assert problem.ids[:2].tolist() == ["001", "002"]
    assert problem.labels.weight.tolist() == [2.0] * 78
    assert {
        "Dropped 2 row(s) without a target.",
        "Id column: customer_id.",
        "Columns dropped by --drop: age.",
        "Columns dropped as ids: token.",
        "Columns dropped as constant: same, empty.",
    } <= set(problem.notes)


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("PassengerId", range(500, 540), True),
        ("userid", range(500, 540), True),
        ("record", range(1, 41), True),
        ("year", range(1980, 2020), False),
        ("instant", range(301, 341), True),
        ("instant", range(2090, 2130), True),
        ("paid", range(500, 580, 2), False),
        ("shop_id", [1, 2] * 20, False),
    ],
)
def test_ids_are_told_from_features(name, values, is_id, build):
    frame = with_target([0, 1] * 20)
    frame.insert(0, name, values)
    schema = build(frame).schema
    assert (schema.id_column == name, len(schema.columns)) == (is_id, 2 - is_id)


def test_a_stray_word_among_numbers_is_named_with_the_fix(build, saved):
    rows = "".join(f"{n * 1.5},{n % 2}\n" for n in range(3_000))
    table = read_table(saved(f"x,y\n1,\n{rows}about 7,1\n"))
    with pytest.raises(StackyardError, match=r"'about 7' in row 3002, .*--categorical"):
        build(table)
    assert build(table, categorical=("x",)).features.levels == (3_001,)


@pytest.mark.parametrize("weight", [-1, None, np.inf])
def test_weights_are_checked(weight, build):
    with pytest.raises(StackyardError, match="row 4, which is not a weight"):
        build(with_target([0, 1] * 2).assign(w=[1, 1, 1, weight]), weight="w")


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_leaks_are_named_and_good_features_are_not(task, build):
    random = np.random.default_rng(0)
    y = (
        random.normal(size=600)
        if task == "regression"
        else random.integers(0, 2 + 3 * (task != "binary"), 600)
    )
    frame = pd.DataFrame({"good": y + random.normal(0, 0.4, 600), "copy": np.exp(y), "y": y})
    leaking = ["copy"]
    if task == "binary":
        frame = frame.assign(
            code=np.where(y, "paid", "open"), filled=np.where(y, frame["good"], np.nan)
        )
        leaking += ["filled", "code"]
    assert [warning.split("'")[1] for warning in build(frame).warnings] == leaking


def test_duplicates_across_folds_are_counted_unless_grouped(build):
    frame = with_target([0, 1] * 50).assign(pair=range(100))
    frame = pd.concat([frame, frame[:30]])
    problem = build(frame, folds=5, drop=("pair",))
    pair = frame["pair"].to_numpy()
    crossing = sum(np.isin(pair[s.valid], pair[s.train]).sum() for s in problem.folds.splits)
    assert problem.warnings[0].startswith(f"{crossing} rows")
    assert build(frame, group="pair").warnings == ()


def test_rare_and_doubtful_classes_are_named(build):
    warnings = " ".join(build(with_target(["cat", "dog", "NA"] * 10 + ["Cat"]), folds=5).warnings)
    for part in ("5 folds: Cat (1)", "almost alike: Cat, cat", "Taken as a class: NA"):
        assert part in warnings


def test_fingerprints_tell_features_from_rows(customers, build):
    first = build(customers, "churn")
    for settings in ({"drop": ("age",)}, {"categorical": ("age",)}, {"metric": "log_loss"}):
        other = build(customers, "churn", **settings)
        assert other.rows_fingerprint == first.rows_fingerprint
        assert other.fingerprint != first.fingerprint
    for settings in ({"seed": 1}, {"holdout": 0.2}, {"weight": "member"}, {"folds": 3}):
        assert build(customers, "churn", **settings).rows_fingerprint != first.rows_fingerprint
    customers.loc[7, "comment"] += "!"
    assert build(customers, "churn").fingerprint != first.fingerprint


def test_arrays_keep_every_row_and_column():
    X = pd.DataFrame({"id": range(30), "target": 1}, index=range(100, 70, -1))
    y = pd.Series(["a"] * 6 + ["b"] * 24, index=range(30))
    problem = build_from_arrays(X, y, ProblemSpec(folds=3), np.arange(30), np.arange(30) // 2)
    assert problem.features.numbers.tolist() == [[n, 1] for n in range(30)]
    assert (problem.labels.classes, problem.labels.y.sum()) == (("a", "b"), 24)
    assert (problem.labels.weight[-1], problem.labels.groups[-1]) == (29, 14)
    with pytest.raises(StackyardError, match="X has 30 rows"):
        build_from_arrays(X, y[:20], ProblemSpec())
    with pytest.raises(StackyardError, match="1 missing"):
        build_from_arrays(X, [None, *y[1:]], ProblemSpec())


def test_sparse_features_with_several_labels():
    X = sparse.random(40, 100_000, density=1e-4, random_state=0)
    y = np.random.default_rng(0).integers(0, 2, (40, 3))
    problem = build_from_arrays(X, y, ProblemSpec())
    assert (problem.labels.task, problem.labels.y.tolist()) == ("multilabel", y.tolist())
    assert (problem.features.sparse != X).nnz == 0
    assert len(set(problem.row_hashes.tolist())) == 40


@pytest.mark.parametrize("name", ["when", "index"])
@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("Jan-{:02d}", "date"),
        ("01/20{:02d}", "date"),
        ("12:{:02d}:44", "number"),
        ("12:{:02d}", "category"),
        ("20{:02d}Q1", "category"),
    ],
)
def test_dates_and_times_are_never_ids(name, pattern, kind, build):
    frame = with_target([0, 1] * 20).assign(**{name: [pattern.format(n) for n in range(40)]})
    schema = build(frame).schema
    assert (schema.id_column, schema.columns[-1].name, schema.columns[-1].kind) == (
        None,
        name,
        kind,
    )


def test_months_order_folds_unless_they_could_be_days(build):
    frame = with_target([0, 1] * 15)
    months = [f"{month:02d}/{year}" for year in (2000, 2001, 2002) for month in range(1, 11)]
    assert build(frame.assign(t=months), time_column="t").labels.time.tolist() == [*range(30)]
    vague = frame.assign(t=[f"Jan-{n:02d}" for n in range(1, 31)])
    assert build(vague).schema.columns[-1].kind == "category"
    with pytest.raises(StackyardError, match="years in full"):
        build(vague, time_column="t")


@pytest.mark.parametrize("classes", [["a", "b"], ["a", "b", "c"]])
def test_a_class_without_weight_is_refused(classes, build):
    frame = with_target(classes * 10)
    with pytest.raises(StackyardError, match=r"'w' gives a weight of zero .* class 'b'\."):
        build(frame.assign(w=(frame["y"] != "b") * 1.0), weight="w")


def test_a_regression_metric_makes_grades_a_quantity(build):
    grades = with_target([1, 2, 3, 4, 5] * 8)
    labels = build(grades, metric="rmse").labels
    assert (labels.task, labels.y.tolist()) == ("regression", grades["y"].tolist())
    for frame, task in ((grades, "multiclass"), (with_target(["a", "b", "c"] * 8), None)):
        with pytest.raises(StackyardError, match="does not suit a multiclass task"):
            build(frame, metric="rmse", task=task)


def test_extra_rows_are_reported_once(build):
    notes = build(with_target([0, 1] * 20), extra=with_target([0, 1] * 3)).notes
    assert [note for note in notes if note.startswith("6 ")] == ["6 rows of extra.csv only train."]
