import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    TimeSeriesSplit,
)

from stackyard.problem.errors import StackyardError

ROWS = 600


@pytest.fixture
def visits():
    random = np.random.default_rng(0)
    day = random.integers(0, 200, ROWS)
    return pd.DataFrame(
        {
            "x": random.random(ROWS),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
            "lasting": random.integers(0, 12, ROWS),
            "passing": (day + random.integers(0, 10, ROWS)) // 5,
            "y": random.choice(3, ROWS, p=[0.7, 0.2, 0.1]),
        }
    )


def pairs(problem):
    return [(split.train.tolist(), split.valid.tolist()) for split in problem.folds.splits]


@pytest.mark.parametrize(
    ("task", "splitter"), [(None, RepeatedStratifiedKFold), ("regression", RepeatedKFold)]
)
def test_shuffled_folds_are_scikit_learns(task, splitter, visits, build):
    problem = build(visits, task=task, folds=4, repeats=2, seed=3)
    expected = splitter(n_splits=4, n_repeats=2, random_state=3).split(visits, visits["y"])
    assert pairs(problem) == [(train.tolist(), valid.tolist()) for train, valid in expected]
    assert [split.repeat for split in problem.folds.splits] == [0] * 4 + [1] * 4


@pytest.mark.parametrize(
    ("rows", "settings", "splits"),
    [
        (6, {}, 6),
        (600, {}, 16),
        (600, {"folds": 3}, 3),
        (600, {"repeats": 1}, 8),
        (3_000, {}, 8),
        (6_000, {}, 5),
    ],
)
def test_defaults_follow_the_size_of_the_table(rows, settings, splits, build):
    frame = pd.DataFrame({"x": np.arange(rows) / 2, "y": np.arange(rows) % 2})
    assert len(build(frame, **settings).folds.splits) == splits


@pytest.mark.parametrize("y", [["a"] * 20 + ["b"] * 2 + ["c"], list("aabbccdd")])
def test_rare_classes_are_each_scored_once(y, build):
    problem = build({"x": np.arange(len(y)) / 2, "y": y}, folds=5)
    assert sorted(row for _, valid in pairs(problem) for row in valid) == [*range(len(y))]


def test_a_rare_label_reaches_every_fold(visits, build):
    problem = build(visits.assign(a=visits["x"] > 0.5, b=visits.index < 5), ("a", "b"), folds=5)
    assert [problem.labels.y[valid, 1].sum() for _, valid in pairs(problem)] == [1] * 5


def test_the_holdout_is_stratified_and_in_no_split(visits, build):
    visits.loc[0, "y"] = 3
    folds = build(visits, holdout=0.2).folds
    held = np.bincount(visits["y"][folds.holdout], minlength=4)
    np.testing.assert_allclose(held, np.bincount(visits["y"]) * 0.2, atol=1)
    assert held[3] == 0
    assert sorted([*folds.training, *folds.holdout]) == [*range(ROWS)]


@pytest.mark.parametrize("task", [None, "regression"])
def test_no_group_is_on_both_sides(task, visits, build):
    problem = build(visits, task=task, group="lasting", holdout=0.25, folds=4, repeats=2)
    groups, folds = visits["lasting"], problem.folds
    for train, valid in [*pairs(problem), (folds.training, folds.holdout)]:
        assert len(valid)
        assert set(groups[train]).isdisjoint(groups[valid])
    assert len(folds.scored) + len(folds.holdout) == ROWS
    assert "lasting" not in [column.name for column in problem.schema.columns]
    with pytest.raises(StackyardError, match="at least 13 groups"):
        build(visits, group="lasting", folds=13)


@pytest.mark.parametrize("group", [None, "lasting", "passing"])
@pytest.mark.parametrize("gap", [0, 30])
def test_time_folds_train_only_on_the_past(group, gap, visits, build):
    problem = build(visits, time_column="day", gap=f"{gap}d", group=group, holdout=0.2)
    day, folds = visits["day"], problem.folds
    assert (folds.forward, len(folds.splits)) == (True, 5)
    for train, valid in [*pairs(problem), (folds.training, folds.holdout)]:
        assert day[valid].min() - day[train].max() > pd.Timedelta(days=gap)
        assert group is None or set(visits[group][train]).isdisjoint(visits[group][valid])
    assert sum(len(valid) for _, valid in pairs(problem)) == len(folds.scored)
    assert day[folds.holdout].min() >= day.quantile(0.79)
    assert day[folds.scored].min() > day.min()
    if group is None:
        for _, valid in pairs(problem):
            assert day.between(day[valid].min(), day[valid].max()).sum() == len(valid)


def test_time_folds_on_distinct_times_are_scikit_learns(visits, build):
    problem = build(visits.assign(step=range(ROWS)), time_column="step")
    assert pairs(problem) == [(a.tolist(), b.tolist()) for a, b in TimeSeriesSplit(5).split(visits)]


def test_lopsided_times_and_packed_dates(visits, build):
    lopsided = build(visits.assign(step=[0, 1, 2] + [3] * (ROWS - 3)), time_column="step")
    assert [len(valid) for _, valid in pairs(lopsided)] == [1, 1, ROWS - 3]
    packed = visits.assign(day=visits["day"].dt.strftime("%Y%m%d").astype(int))
    settings = {"time_column": "day", "gap": "2w"}
    assert pairs(build(packed, **settings)) == pairs(build(visits, **settings))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time_column": "day", "gap": "60"}, "holds dates, so pass one such as 60d"),
        ({"time_column": "day", "gap": "3M"}, "holds dates"),
        ({"time_column": "passing", "gap": "60d"}, "holds numbers"),
        ({"time_column": "day", "gap": "300d"}, "--gap leaves too few"),
        ({"time_column": "lasting", "folds": 12}, "need 13 different times"),
        ({"time_column": "gappy"}, "row 1, which is no time"),
        ({"group": "gappy"}, "row 1, which is empty"),
        ({"fold_column": "lasting", "group": "passing"}, "--group on both sides"),
        ({"splitter": KFold(3), "time_column": "day"}, "not earlier"),
        ({"splitter": [([0, 1], [1, 2])] * 2}, "validates on rows that it trains on"),
        ({"splitter": GroupKFold(3)}, "--splitter could not split"),
    ],
)
def test_impossible_folds_are_refused(settings, message, visits, build):
    with pytest.raises(StackyardError, match=message):
        build(visits.assign(gappy=[None, *range(1, ROWS)]), **settings)


def test_a_fold_column(visits, build):
    fold = visits["lasting"] - 1
    problem = build(visits.assign(fold=fold), fold_column="fold")
    expected = [(fold.index[fold != k].tolist(), fold.index[fold == k].tolist()) for k in range(11)]
    assert pairs(problem) == expected
    assert "fold" not in [column.name for column in problem.schema.columns]


def test_a_splitter(visits, build):
    repeated = build(visits, splitter=RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)).folds
    assert ([split.repeat for split in repeated.splits], repeated.forward) == ([0, 0, 1, 1], False)
    assert build(visits, splitter="sklearn.model_selection:TimeSeriesSplit").folds.forward


def test_extra_rows_only_train(visits, build):
    main, extra = visits[:500], visits[500:]
    alone, joined = build(main, holdout=0.1), build(main, holdout=0.1, extra=extra)
    assert pairs(joined) == [([*train, *range(500, ROWS)], valid) for train, valid in pairs(alone)]
    assert joined.labels.y.tolist() == visits["y"].tolist()
    assert joined.features.numbers[:, 0].tolist() == visits["x"].tolist()
    assert joined.source_rows[499:501].tolist() == [499, -1]


def test_extra_rows_keep_to_groups_and_time(visits, build):
    problem = build(visits[:500], extra=visits[500:], group="passing", time_column="day")
    for train, valid in pairs(problem):
        assert max(train) >= 500
        assert visits["day"][train].max() < visits["day"][valid].min()
        assert set(visits["passing"][train]).isdisjoint(visits["passing"][valid])
