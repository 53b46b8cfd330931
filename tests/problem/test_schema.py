import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from stackyard.problem.encoding import Encoder
from stackyard.problem.errors import StackyardError
from stackyard.problem.features import UNKNOWN
from stackyard.problem.hashing import row_hashes
from stackyard.problem.labels import REJECTED, Prediction, decide
from stackyard.problem.reading import read_table
from stackyard.problem.schema import Schema

ARRIVALS = {
    "reordered, with more": lambda f: f[f.columns[::-1]].assign(more=1),
    "any index": lambda f: f.set_axis(["same"] * len(f)),
    "floats": lambda f: f.astype({"age": float, "member": float}),
    "category dtype": lambda f: f.astype("category"),
    "text": lambda f: f.astype(str),
    "arrow types": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "json": lambda f: json.loads(f.to_json(orient="records", date_format="iso")),
    "guessed by pandas": lambda f: pd.read_csv(io.StringIO(f.to_csv(index=False))),
}


@pytest.mark.parametrize("arrival", ARRIVALS)
def test_rows_encode_the_same_alone_and_however_they_arrive(
    arrival, customers, build, assert_same_features
):
    problem = build(customers, "churn")
    schema = Schema.from_json(problem.schema.to_json())
    assert schema == problem.schema
    for rows in (np.arange(len(customers)), *np.arange(10)[:, None]):
        arrived = ARRIVALS[arrival](customers.iloc[rows])
        assert_same_features(schema.features(arrived), problem.features.take(rows))
        assert row_hashes(schema, arrived).tolist() == problem.row_hashes[rows].tolist()


def test_training_settles_what_one_row_leaves_ambiguous(saved):
    encoder = Encoder.fit(read_table(saved("price;day\n1,5;31/01/2024\n2,25;01/02/2024\n")))
    numbers = encoder.features(read_table(saved("price;day\n1,250;03/04/2024\n"))).numbers
    assert numbers[0, [0, 2, 3]].tolist() == [1.25, 4, 3]


def test_categories_are_found_whatever_type_they_arrive_in():
    levels = ["07", "2", "F", "a", "A", "true"]
    encoder = Encoder.fit({"c": levels})
    arrived = [7, 2.0, "2.0", " a ", "A", True, "TRUE", "new", "N", 0, None, np.nan]
    found = encoder.to_frame(encoder.features({"c": arrived}))["c"].fillna("unknown").tolist()
    assert found == ["07", "2", "2", "a", "A", "true", "true", *["unknown"] * 5]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1.5", " ", "2"], "number"),
        ([0, 1], "number"),
        ([pd.Timedelta(days=1), pd.Timedelta(days=2)], "number"),
        (["yes", "No", "TRUE", "?"], "boolean"),
        (["Y", "N"], "boolean"),
        (["F", "N", "T"], "category"),
        (["yes", "no", "unknown"], "category"),
        (["1", "2", "3+"], "category"),
        (["2024-01-01", "", "2 Jan 2024"], "date"),
        (["may", "june"], "category"),
        (["Bank transfer by standing order", "Cheque sent in the post"], "category"),
        ([f"the parcel {n} came late" for n in range(40)], "text"),
        ([f"送餐速度很快味道不错{chr(0x4E00 + n)}" for n in range(40)], "text"),
    ],
)
def test_kinds(values, kind):
    assert Encoder.fit(pd.DataFrame({"c": values * 3})).columns[0].kind == kind


def test_none_is_a_category_beside_empty_cells():
    assert Encoder.fit({"c": ["None", "", "Brick", "?"]}).columns[0].levels == ("Brick", "None")


def test_ten_thousand_levels_and_infinities():
    names = [f"level{n:05d}" for n in range(10_000)]
    frame = pd.DataFrame({"c": names * 2, "x": [np.inf, -np.inf, 1e300, 1] * 5_000})
    encoder = Encoder.fit(frame)
    features = encoder.features(frame)
    assert features.categories[:, 0].tolist() == [*range(10_000)] * 2
    np.testing.assert_array_equal(features.numbers[:4, 0], [np.nan, np.nan, np.nan, 1])
    assert encoder.features({"c": "other", "x": 1}).categories[0, 0] == UNKNOWN
    assert frame["x"][0] == np.inf


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("age", "old"),
        ("member", "maybe"),
        ("joined", "soon"),
        ("joined", 5),
        ("city", ["a"]),
        ("age", {}),
    ],
)
def test_a_value_that_does_not_suit_its_column_is_named(column, value, customers, build):
    schema = build(customers, "churn").schema
    for rows in (1, 80):
        records = customers[:rows].to_dict("records")
        records[-1][column] = value
        with pytest.raises(StackyardError, match=f"Column '{column}' .* in row {rows},"):
            schema.features(records)


def test_a_missing_column_is_named(customers, build):
    with pytest.raises(StackyardError, match=r"the model needs: 'age'.* rename 'Age' to 'age'"):
        build(customers, "churn").schema.features(customers.rename(columns={"age": "Age"}))


def test_frames_and_examples_encode(customers, build, assert_same_features):
    problem = build(customers, "churn")
    schema = problem.schema
    assert_same_features(schema.features(schema.to_frame(problem.features)), problem.features)
    assert np.isfinite(schema.features(schema.example()).numbers).all()
    assert len(schema.features(customers[:0])) == 0


def test_arrays_are_matched_by_position_and_sparse_stays_sparse():
    dense = np.array([[0, 1.5], [2, 0]])
    named = Encoder.fit(pd.DataFrame(dense, columns=["a", "b"]))
    np.testing.assert_array_equal(named.features(dense).numbers, dense)
    with pytest.raises(StackyardError, match=r"1 unnamed columns .* training had 2"):
        named.features(dense[:, :1])
    encoder = Encoder.from_json(Encoder.fit(sparse.coo_array(dense)).to_json())
    for given in (dense, sparse.csc_matrix(dense)):
        np.testing.assert_array_equal(encoder.features(given).sparse.toarray(), dense)


def predicted(schema, table, scores):
    scores = np.array(scores, dtype=np.float32)
    return schema.prediction_frame(table, Prediction(scores, decide(schema.task, scores)))


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("0", "1"),
        ("0.0", "1.0"),
        ("-1", "+1"),
        ("01", "02"),
        ("False", "True"),
        ("no", "YES"),
        ("EU", "NA"),
        ("None", "Mild"),
    ],
)
def test_labels_and_ids_are_written_as_the_file_had_them(negative, positive, saved, build):
    table = read_table(saved(f"id,x,y\n007,1,{negative}\n8,2,{positive}\n9,3,{negative}\n"))
    frame = predicted(build(table).schema, table, [[0.25], [0.75], [0]])
    assert frame.to_csv(index=False).splitlines()[:3] == [
        f"id,y,proba_{negative},proba_{positive}",
        f"007,{negative},0.75,0.25",
        f"8,{positive},0.25,0.75",
    ]


@pytest.mark.parametrize("classes", [[False, True], [3, 7], ["3", "7"], [0.0, 1.0]])
def test_labels_from_python_keep_their_type(classes, build):
    frame = pd.DataFrame({"x": range(4), "y": classes * 2})
    schema = Schema.from_json(build(frame).schema.to_json())
    pd.testing.assert_series_equal(predicted(schema, frame, [[0], [1], [0], [1]])["y"], frame["y"])


def test_a_rejected_row_has_an_empty_label(build):
    frame = pd.DataFrame({"x": range(4), "y": [3, 7] * 2})
    prediction = Prediction(np.full((2, 1), 0.5, np.float32), np.array([REJECTED, 1]))
    assert build(frame).schema.prediction_frame(frame[:2], prediction)["y"].tolist() == [None, 7]


def test_output_names_never_clash(build):
    frame = pd.DataFrame({"x": range(4), "a": [0, 1] * 2, "proba_a": ["no", "no", "yes", "yes"]})
    output = predicted(build(frame, ("a", "proba_a")).schema, frame[:1], [[0.75, 0.25]])
    assert output.to_dict("records") == [
        {"a": 1, "proba_a": 0, "proba_a_": 0.75, "proba_proba_a": 0.25}
    ]


def test_labels_of_another_file(customers, build):
    schema = build(customers, "churn").schema
    labels, rows = schema.labels({"churn": [True, None, "No", "y"]})
    assert (labels.y.tolist(), rows.tolist()) == ([1, 0, 1], [0, 2, 3])
    with pytest.raises(StackyardError, match=r"'maybe' in row 1, .* classes: no, yes"):
        schema.labels({"churn": ["maybe"]})


def test_row_hashes_change_with_any_feature_or_the_target(customers, build):
    schema, row = build(customers, "churn").schema, customers.iloc[0].to_dict()
    changes = [{}, {"age": 1}, {"v(g)": row["v(g)"] + 0.01}, {"city": "Rome"}, {"city": "Oslo"}]
    changes += [{"comment": "other"}, {"joined": "1999-01-01"}, {"churn": None}]
    hashes = row_hashes(schema, [row | change for change in changes])
    assert len(set(hashes.tolist())) == len(changes)
    assert (
        row_hashes(schema, [row | {"v(g)": np.nextafter(row["v(g)"], 0), "customer_id": "x"}])
        == hashes[0]
    )


def test_row_hashes_survive_float32_and_keep_large_integers_and_times_apart(build):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.normal(size=60) * np.logspace(-6, 6, 60)})
    rows["y"] = random.normal(size=60)
    problem = build(rows)
    copy = rows.astype(np.float32)
    assert row_hashes(problem.schema, copy).tolist() == problem.row_hashes.tolist()

    large = [2.0**24, 2.0**24 + 1, 1.7e9 + 0.25, 1.7e9 + 0.75, 1.7e12, 1.7e12 + 1]
    assert len(set(row_hashes(problem.schema, {"x": large, "y": [1] * 6}).tolist())) == 6
