import re
from pathlib import Path

import pytest

from stackyard import StackyardError
from stackyard.settings import OPTIONS, Settings, parse_seconds
from stackyard.settings_file import load_settings, write_settings_file
from stackyard.workflows.preparing import default_name


@pytest.fixture
def file(tmp_path):
    return tmp_path / "stackyard.toml"


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("10m", 600), ("2h", 7200), ("1h 30m", 5400), ("45", 45)]
)
def test_times_are_read(text, seconds):
    assert parse_seconds(text, "--time") == seconds


@pytest.mark.parametrize("text", ["", "0s", "-5s", "5ms", "5 minutes", "nan", "1e3"])
def test_what_is_not_a_time_is_refused(text):
    with pytest.raises(StackyardError, match="--time"):
        parse_seconds(text, "--time")


def test_the_default_time_applies_only_to_an_open_ended_search():
    assert Settings().seconds == 300
    assert Settings(trials=5).seconds is Settings(sampler="grid").seconds is None
    assert Settings(trials=5, time="1m").seconds == 60


def test_options_win_and_a_limit_replaces_the_files(file):
    file.write_text('time = "1h"\nseed = 3\nfolds = 4\ntarget = "y"\ndata = "d/train.csv"\n')

    settings = load_settings(file, {"trials": 7, "seed": 0})

    assert (settings.trials, settings.seconds, settings.seed, settings.folds) == (7, None, 0, 4)
    assert (settings.target, settings.data) == (("y",), file.parent / "d" / "train.csv")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("trails = 5", "Did you mean 'trials'"),
        ('folds = "many"', "'folds' in"),
        ("space = 3", "'space' in"),
        ("folds = ", "Cannot read"),
    ],
)
def test_a_bad_file_names_the_key(file, text, complaint):
    file.write_text(text)

    with pytest.raises(StackyardError, match=complaint):
        load_settings(file, {})


def test_the_written_file_reads_back_and_is_never_overwritten(file):
    settings = Settings(
        data=file.parent / "数据.csv", target=['a "b"\\'], time="2m", register=False
    )

    write_settings_file(file, settings)

    assert load_settings(file, {}) == settings
    with pytest.raises(StackyardError, match="exists already"):
        write_settings_file(file, Settings())


def test_every_commented_example_is_a_valid_setting(file):
    write_settings_file(file, Settings())
    file.write_text(re.sub(r"(?m)^# (\w+ = |\[)", r"\1", file.read_text()))

    settings = load_settings(file, {})

    assert all(getattr(settings, name) not in (None, ()) for name in OPTIONS)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("a/sales.csv.gz", "sales"),
        ("v1.2.parquet", "v1.2"),
        ("me@x:y.CSV", "me_x_y"),
        ("数据.tsv", "数据"),
    ],
)
def test_the_default_name_is_the_files(path, name):
    assert default_name(Path(path)) == name
