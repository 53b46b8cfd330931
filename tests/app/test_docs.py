"""The manual says what the program does."""

import re
import shlex
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

from stackyard.cli.program import app
from stackyard.settings import OPTIONS
from stackyard.settings_file import load_settings

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
COMMANDS = typer.main.get_command(app).commands
# In place of a documented time limit, to keep the tests short.
QUICK = ["--trials", "4", "--folds", "3", "--learners", "linear,lightgbm", "--workers", "1"]


def documented_commands(page):
    blocks = re.findall(r"```(?:sh|bash|console)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("stackyard ")]


def shortened(words):
    if "--time" in words:
        at = words.index("--time")
        return words[:at] + QUICK + words[at + 2 :]
    if "--target" in words and words[0] in ("run", "tune"):
        return [*words, "--folds", "3"]
    return [
        str(path)
        for word in words
        for path in (sorted(Path().glob(word)) if "*" in word else [word])
    ]


def follow(page, program):
    for words in documented_commands(page):
        if words[0] == "import":
            write_an_outside_model()
        if words[0] != "ui":
            program(*shortened(words))
            continue
        server = program.start(*words)
        link = server.stdout.readline().strip()
        with urllib.request.urlopen(link) as page_of_runs:
            assert b"MLflow" in page_of_runs.read()
        server.terminate()
        server.communicate()


def write_an_outside_model():
    for table, name in (("churn.csv", "oof_net.csv"), ("new.csv", "sub_net.csv")):
        rows = pd.read_csv(table)
        probability = 1 / (1 + np.exp(-rows["v(g)"].fillna(0)))
        rows[["customer_id"]].assign(churned=probability).to_csv(name, index=False)


@pytest.fixture
def reader(program, customers):
    customers(300).to_csv("churn.csv", index=False)
    new = customers(40, seed=1).drop(columns="churned")
    new.to_csv("new.csv", index=False)
    new[["customer_id"]][::-1].assign(churned=0.5).to_csv("sample.csv", index=False)
    return program


def test_getting_started_runs_and_holds_the_readmes_commands(reader):
    page = ROOT / "docs" / "getting-started.md"

    follow(page, reader)

    assert len(pd.read_csv("predictions.csv")) == 40
    assert reader.mlflow().get_registered_model("churn").aliases == {"champion": 2, "challenger": 3}
    in_readme = documented_commands(ROOT / "README.md")
    assert len(in_readme) == 5
    assert all(words in documented_commands(page) for words in in_readme)


def test_the_competition_page_runs(reader):
    follow(ROOT / "docs" / "competitions.md", reader)

    ids = pd.read_csv("new.csv")["customer_id"].tolist()
    assert pd.read_csv("submission.csv")["customer_id"].tolist() == ids
    assert pd.read_csv("blend.csv")["customer_id"].tolist() == ids


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_documented_command_and_link_exists(page):
    for name, *words in documented_commands(page):
        options = [*COMMANDS[name].params] if not name.startswith("-") else []
        known = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
        used = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert used <= known | {"--help", "--debug"}, name
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_has_every_command_and_setting():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")

    for name, command in COMMANDS.items():
        assert re.search(rf"`{name}[ `]", reference), name
        assert f"stackyard {name}" in command.help
    for option in OPTIONS.values():
        assert not option.on_command_line or f"| {option.help} |" in reference, option.name


@pytest.mark.parametrize(("recipe", "n_trials"), [("text", 33), ("defects", 6)])
def test_each_recipe_is_a_grid_of_known_parameters(recipe, n_trials, customers):
    from stackyard.problem.building import build_problem
    from stackyard.problem.spec import ProblemSpec
    from stackyard.problem.table import as_table
    from stackyard.studies.spaces import grid_size, parse_space
    from stackyard.workflows.observer import SILENT
    from stackyard.workflows.preparing import make_plan

    settings = load_settings(ROOT / "examples" / recipe / "stackyard.toml", {})
    problem = build_problem(as_table(customers(100)), ProblemSpec(("churned",)))

    plan = make_plan(settings, problem, SILENT)

    assert sum(grid_size(parse_space(plan.spaces[name], "")) for name in plan.learners) == n_trials
