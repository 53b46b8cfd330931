import csv

import numpy as np
import pandas as pd
import pytest

from stackyard.problem.errors import StackyardError
from stackyard.problem.labels import Prediction, decide
from stackyard.problem.reading import read_table
from stackyard.problem.spelling import name_of
from stackyard.problem.submission import follow_submission
from stackyard.problem.table import as_table
from stackyard.problem.writing import check_writable, write_table


@pytest.mark.parametrize(
    "name", ["p.csv", "p.tsv", "p.csv.gz", "p.csv.zip", "p.jsonl", "new/p.parquet"]
)
def test_what_is_written_is_read_back(name, tmp_path):
    write_table(pd.DataFrame({"id": ["007", "a,\nb"], "p": [0.25, -1.5]}), tmp_path / name)
    frame = read_table(tmp_path / name).frame
    assert (frame["id"].tolist(), frame["p"].astype(float).tolist()) == (
        ["007", "a,\nb"],
        [0.25, -1.5],
    )
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]


def test_text_never_becomes_a_formula(tmp_path):
    formulas = ["=1+1", "+1+1", "-2+3", "@SUM(A1)", "\t=A1", "-cmd|' /c calc'!A0"]
    harmless = ["-1", "+1.5", "-", "+", "-ve", "-a7_b-c", "<=50K", "a=b"]
    write_table(pd.DataFrame({"=name": formulas + harmless}), tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(newline="") as file:
        written = [cell for (cell,) in csv.reader(file)]
    assert written == [f"'{text}" for text in ["=name", *formulas]] + harmless
    assert name_of(written[1]) == "=1+1"
    write_table(pd.DataFrame({"id": ["a\r=1+1"]}), tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_bytes() == b'id\n"a\n=1+1"\n'


@pytest.mark.parametrize("name", ["", "p.xlsx", "p.parquet.gz", "file.csv/p.csv"])
def test_an_unwritable_path_is_refused_early(name, saved, tmp_path):
    saved("", "file.csv")
    with pytest.raises(StackyardError):
        check_writable(tmp_path / name)


def test_a_failed_write_leaves_the_old_file(saved, tmp_path):
    path = saved("old")
    with pytest.raises(UnicodeError):
        write_table(pd.DataFrame({"a": pd.Series(["\ud800"], dtype=object)}), path)
    assert (path.read_text(), [*tmp_path.iterdir()]) == ("old", [path])


@pytest.fixture
def submit(build):
    def submit(targets, scores, sample, **settings):
        frame = pd.DataFrame({"id": range(6), "x": np.arange(6) / 2, **targets})
        problem = build(frame, tuple(targets), **settings)
        scores = np.array(scores, dtype=np.float32)
        prediction = Prediction(scores, decide(problem.labels.task, scores))
        predictions = problem.schema.prediction_frame(frame[:2], prediction)
        frame, holds = follow_submission(
            predictions, as_table(sample), problem.schema, problem.metric
        )
        assert list(frame) == list(sample)
        return frame.to_numpy().tolist(), holds

    return submit


def test_a_binary_submission_holds_what_the_metric_reads(submit):
    arguments = ({"y": ["no", "yes"] * 3}, [[0.25], [0.75]], {"Id": ["1", "0"], "Churned": [0, 0]})
    rows, holds = submit(*arguments)
    assert rows == [["1", 0.75], ["0", 0.25]]
    assert "probabilities of 'yes'" in holds
    rows, holds = submit(*arguments, metric="accuracy")
    assert rows == [["1", "yes"], ["0", "no"]]
    assert "labels" in holds


def test_class_and_label_columns_are_matched_by_name(submit):
    sample = {"id": [0, 1], "Status_D": 0, "Status_CL": 0, "Status_C": 0}
    rows, _ = submit({"y": ["C", "CL", "D"] * 2}, [[0.5, 0.375, 0.125]] * 2, sample)
    assert rows[1] == [1, 0.125, 0.375, 0.5]
    rows, _ = submit({"a": [0, 1] * 3, "b": [1, 0] * 3}, [[0.25, 0.75]] * 2, {"b": [0, 0], "a": 0})
    assert rows[0] == [0.75, 0.25]


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ({"id": [0], "y": 0}, "has 1 rows and the test table has 2"),
        ({"id": [0, 9], "y": 0}, "'9' in row 2, which is not an id"),
        ({"id": [1, 1], "y": 0}, "there twice"),
        ({"id": [0, 1], "p": 0, "q": 0}, "Cannot fill"),
    ],
)
def test_a_sample_that_does_not_fit_is_refused(sample, message, submit):
    with pytest.raises(StackyardError, match=message):
        submit({"y": [0, 1] * 3}, [[0.25], [0.75]], sample)
