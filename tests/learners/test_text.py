import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import MultinomialNB

from stackyard.learners import network
from stackyard.learners.catalogue import LEARNER_NAMES, default_learners
from stackyard.learners.config import Config
from stackyard.learners.cross_validation import cross_validate
from stackyard.learners.member import Member
from stackyard.learners.text_blocks import TfIdf
from stackyard.learners.tokens import count, counts_of, join
from stackyard.problem.building import build_from_arrays
from stackyard.problem.features import Features
from stackyard.problem.labels import Labels, Task
from stackyard.problem.spec import ProblemSpec

SPARSE = ("lightgbm", "linear", "linear_svm", "mlp", "naive_bayes")
TOPICS = {
    "english": (
        ["football", "goal", "coach"],
        ["shares", "bank", "rates"],
        ["the", "new", "today"],
    ),
    "chinese": (["足球", "比赛", "教练"], ["股票", "银行", "利率"], ["今天", "我们", "新的"]),
}


def texts_of(texts):
    column = np.array(texts, dtype=object).reshape(-1, 1)
    return Features(np.empty((len(texts), 0)), np.empty((len(texts), 0), np.int32), (), column)


def plain_tokens(text):
    words = text.casefold().split()
    text = f" {' '.join(words)} " if words else ""
    grams = [text[i : i + n] for n in range(1, 5) for i in range(len(text) - n + 1)]
    words = re.findall("[a-z0-9é]+", text)
    return [
        *(gram for gram in grams if len(gram) + len(re.findall("[一-鿿]", gram)) <= 6),
        *(f"word:{word}" for word in words),
        *(f"word:{words[i]} {words[i + 1]}" for i in range(len(words) - 1)),
    ]


def topic_frame(language):
    random, (*topics, filler) = np.random.default_rng(0), TOPICS[language]
    y, space = random.integers(0, 2, 240), " " * (language == "english")
    words = [[random.choice(topics[c]), *random.choice(filler, 4)] for c in y]
    texts = [space.join(random.permutation(row)) for row in words]
    return pd.DataFrame({"text": [None, *texts[1:]], "y": y})


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.text("abA É1,\n足球", max_size=12), min_size=1, max_size=5))
def test_counts_equal_a_plain_tokeniser_s(texts):
    counters, matrix = (
        [Counter(plain_tokens(text)) for text in texts],
        counts_of(texts_of(texts)).matrix,
    )
    expected = [tuple(c[token] for c in counters) for token in set().union(*counters)]
    assert sorted(map(tuple, matrix.toarray().T)) == sorted(expected)


def test_counting_in_pieces_changes_nothing():
    texts = texts_of(topic_frame("english")["text"].fillna("").tolist()).texts
    whole, joined = count(texts), join([count(texts[:1]), count(texts[1:90]), count(texts[90:])])
    assert (whole.tokens == joined.tokens).all()
    assert (whole.matrix != joined.matrix).nnz == 0


def test_tfidf_equals_scikit_learn_s_with_rooted_weights_and_words_doubled():
    texts = topic_frame("english")["text"].fillna("").tolist()
    train, new = texts[:100], [*texts[100:120], "unseen words", ""]
    plain = TfidfVectorizer(analyzer=plain_tokens, min_df=2, sublinear_tf=True).fit(train)
    plain.idf_ = plain.idf_**0.5 * [
        1 + t.startswith("word:") for t in plain.get_feature_names_out()
    ]
    ours, theirs = TfIdf.fit(texts_of(train), 10**6).apply(texts_of(new)), plain.transform(new)
    assert ours.shape == theirs.shape
    assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


def test_a_token_is_stressed_by_how_far_its_rows_lean():
    # Each character is a token, and in the same number of rows.
    features = texts_of(["足的", "足的", "足了", "足了", "股的", "股的", "股了", "股了"])
    labels = Labels(Task.BINARY, np.repeat([0, 1], 4), (0, 1))
    plain = TfIdf.fit(features, 100)

    factors = plain.stressed(features, labels).weights / plain.weights

    def factor(character):
        return factors[
            np.isin(plain.tokens, count(texts_of([f"x{character}x"]).texts).tokens)
        ].max()

    # Four rows, each a standard deviation from the mean, with three more rows of doubt.
    assert factor("足") == factor("股") == pytest.approx((4 / 7 + 0.05) ** 0.5)
    assert factor("的") == pytest.approx(0.05**0.5)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression", "multilabel"])
@pytest.mark.parametrize("name", ["linear_svm", "mlp"])
def test_stressed_tokens_serve_every_task(name, task, problem_of, quick_config):
    frame = topic_frame("chinese")
    if task == "multilabel":
        frame["y2"] = 1 - frame["y"]
    if task == "multiclass":
        frame.loc[::3, ["text", "y"]] = "电影演员", 2
    problem = problem_of(frame, task, text="text")
    oof = cross_validate(problem, quick_config(name, problem, view="stressed")).oof
    assert np.abs(oof - problem.labels.perfect_scores).mean() < 0.15


@pytest.mark.parametrize("language", TOPICS)
@pytest.mark.parametrize("name", LEARNER_NAMES)
def test_every_learner_learns_from_text(name, language, problem_of, quick_config, tmp_path):
    problem = problem_of(topic_frame(language), "binary", text="text")
    view = {"view": "raw"} if name == "lightgbm" else {}
    result = cross_validate(problem, quick_config(name, problem, **view))
    assert result.score > 0.95
    result.member.save(tmp_path / "member")
    member = Member.load(tmp_path / "member")
    assert any(isinstance(block, TfIdf) for block in member.models[0].view.blocks) == (
        name in SPARSE
    )
    for row in (0, 9):
        one = member.predict(problem.features.take(np.array([row])))
        assert_allclose(one[0], result.member.predict(problem.features)[row], atol=1e-5)


@pytest.mark.parametrize("name", SPARSE)
def test_text_beside_other_columns(name, make_frame, problem_of, quick_config):
    frame, topics = make_frame("binary"), topic_frame("english")
    frame = frame.assign(text=topics["text"], y2=topics["y"])
    problem = problem_of(frame, "multilabel", text="text")
    oof = cross_validate(problem, quick_config(name, problem)).oof
    assert (((oof > 0.5) == problem.labels.y).mean(axis=0) > 0.7).all()


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_wide_network_is_saved_in_bytes_and_predicts_as_before(task, tmp_path, monkeypatch):
    X = sparse.random(300, 5000, density=0.004, format="lil", rng=0)
    y = np.arange(300) % 2
    X[:, 3] = y[:, None]
    problem = build_from_arrays(X.tocsr(), y, ProblemSpec(task=task, folds=2, repeats=1))
    config = Config("mlp", {"hidden_layer_sizes": "64,8", "max_iter": 4, "batch_size": 32})

    rounded = cross_validate(problem, config)
    monkeypatch.setattr(network, "_WEIGHTS_WORTH_ROUNDING", np.inf)
    exact = cross_validate(problem, config)

    assert 0 < np.abs(rounded.oof - exact.oof).max() < 0.05 * exact.oof.std()
    rounded.member.save(tmp_path / "rounded")
    exact.member.save(tmp_path / "exact")
    assert (tmp_path / "rounded").stat().st_size < (tmp_path / "exact").stat().st_size / 3
    loaded, valid = Member.load(tmp_path / "rounded"), problem.folds.splits[0].valid
    first_fold = replace(loaded, models=loaded.models[:1])
    assert_allclose(first_fold.predict(problem.features.take(valid)), rounded.oof[valid], atol=1e-6)


@pytest.mark.parametrize("width", [20, 2000])
def test_sparse_matrices(width, quick_config):
    X = sparse.random(240, width, density=4 / width, format="lil", rng=0)
    y = np.arange(240) % 2
    X[:, 3] = y[:, None]
    problem = build_from_arrays(X.tocsr(), y, ProblemSpec(folds=3, repeats=1))
    names = default_learners(problem)
    assert set(names) == set(SPARSE if width > 256 else LEARNER_NAMES)
    for name in names:
        result = cross_validate(problem, quick_config(name, problem))
        assert result.score > 0.9, name
        assert result.member.predict(problem.features).shape == (240, 1)
    splits = [(split.train, split.valid) for split in problem.folds.splits]
    for name, plain in [("linear", LogisticRegression()), ("naive_bayes", MultinomialNB())] * (
        width > 256
    ):
        expected = cross_val_predict(plain, X.tocsr(), y, cv=splits, method="predict_proba")
        assert_allclose(cross_validate(problem, Config(name, {})).oof, expected[:, 1:], atol=1e-5)
