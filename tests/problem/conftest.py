import numpy as np
import pandas as pd
import pytest

from stackyard.problem.building import build_problem
from stackyard.problem.spec import ProblemSpec
from stackyard.problem.table import as_table


@pytest.fixture
def customers():
    """One column of every kind, with gaps."""
    random, rows = np.random.default_rng(0), 80
    words = ["good", "bad", "slow", "fast", "cheap", "late", "café"]
    frame = pd.DataFrame(
        {
            "customer_id": [f"{row:03d}" for row in range(rows)],
            "joined": pd.Timestamp("2021-01-01")
            + pd.to_timedelta(random.integers(0, 700, rows), "D"),
            "age": pd.array(random.integers(18, 80, rows), dtype="Int64"),
            "v(g)": random.normal(2000, 3000, rows).round(2),
            "city": random.choice(["Köln", "New York", "Paris, TX", None], rows),
            "member": random.choice([True, False], rows),
            "comment": [" ".join(random.choice(words, 8)) for _ in range(rows)],
            "churn": random.choice(["yes", "no"], rows),
        }
    )
    frame.loc[[3, 9], "age"] = None
    return frame


@pytest.fixture
def build():
    def build(data, target="y", extra=None, **settings):
        extra = None if extra is None else as_table(extra, "extra.csv")
        return build_problem(as_table(data), ProblemSpec(target=target, **settings), extra)

    return build


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return saved


@pytest.fixture
def assert_same_features():
    def check(first, second):
        np.testing.assert_array_equal(first.numbers, second.numbers)
        np.testing.assert_array_equal(first.categories, second.categories)
        np.testing.assert_array_equal(first.texts, second.texts)

    return check
