"""What earlier releases stored still opens, whole."""

import tarfile
from pathlib import Path

import pandas as pd
import pytest

import stackyard
from stackyard.learners.catalogue import LEARNER_NAMES
from stackyard.tracking.workspace import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_workspace_predicts_promotes_and_goes_on(program, version):
    with tarfile.open(Path(__file__).with_name(f"format-{version}.tar.xz")) as stored:
        stored.extractall(program.folder, filter="data")
    expected = pd.read_csv("expected.csv")

    model = stackyard.load("orders/1")
    program("promote")
    program("ensemble", "--method", "mean", "--out", "again.csv")
    more = program.json(
        *("run", "orders.csv", "--target", "y", "--folds", 2, "--workers", 1),
        *("--learners", "linear", "--trials", 1),
    )

    assert {member.learner for member in model.members} == set(LEARNER_NAMES[:13])
    for found in (model.predict(pd.read_csv("new.csv")), pd.read_csv("again.csv")):
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-5)
    assert (more["revision"], more["trials"], more["version"]) == ("1", 14, 3)
