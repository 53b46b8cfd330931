"""The MLflow UI and both pages, in a real browser."""

import json
import shutil
import signal
import socket
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from stackyard.problem.errors import StackyardError
from stackyard.settings import Settings
from stackyard.workflows.browsing import browse
from stackyard.workflows.observer import SILENT
from stackyard.workflows.profiling import profile
from stackyard.workflows.reporting import report

SCRIPT = "<script>document.title='run'</script>"
CLASSES = [SCRIPT, "[red]$a_1$ \\frac", "流失客户"]
COLUMNS = ["</svg><img src=x>", "价格 $x^$", ">{{ 7*7 }}"]
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-background-networking", "--disable-component-update"],
        )
        yield browser
        browser.close()


@contextmanager
def tab(chromium, allowed):
    """Yields a page, and the addresses refused to it: all that do not start with `allowed`."""
    refused = []

    def route(route):
        # MLflow's chat assistant would look for providers of its own.
        if route.request.url.startswith(allowed) and "/assistant/" not in route.request.url:
            route.continue_()
        else:
            refused.append(route.request.url)
            route.abort()

    with chromium.new_context(viewport={"width": 1700, "height": 1000}) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.route("**/*", route)
        yield context.new_page(), refused


@contextmanager
def serving(program, ending):
    """Yields the link. Afterwards `ending` must leave no process behind."""
    process = program.start("ui")
    link = process.stdout.readline().strip()
    assert link.startswith("http://127.0.0.1:"), process.communicate()
    family = psutil.Process(process.pid).children(recursive=True)
    listening = [c for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    yield link
    process.send_signal(ending)
    assert process.wait(30) == 128 + ending
    _, left = psutil.wait_procs(family, 1)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)


def see(locator):
    expect(locator.first).to_be_visible(timeout=PATIENCE_MS)


@pytest.mark.browser
def test_the_link_leads_to_trials_the_report_and_the_champion(trained, chromium):
    summary = json.loads((trained.folder / "summary.json").read_text())
    member = summary["members"][0]
    trained.mlflow().set_registered_model_alias("churn", "champion", "1")
    with serving(trained, signal.SIGTERM) as link:
        server = link.partition("#")[0]
        with tab(chromium, (server, f"blob:{server}")) as (page, _):
            page.goto(link)
            learner = page.get_by_role("link", name=member["learner"], exact=True)
            trial = page.get_by_role("link", name=member["name"], exact=True)
            see(learner)
            see(page.get_by_role("columnheader", name="score"))
            see(page.get_by_role("gridcell", name=repr(summary["score"])[:7]))
            see(page.get_by_role("gridcell", name="churn.csv"))
            expect(trial).to_have_count(0)
            page.get_by_role("row").filter(has=learner).get_by_role("button").first.click()

            trial.click()
            page.get_by_role("tab", name="Artifacts").click()
            page.get_by_text("oof.parquet", exact=True).first.click()
            see(page.get_by_text(f"{member['run_id']}/artifacts/oof.parquet"))

            page.goto(f"{server}#/models")
            see(page.get_by_text("champion"))
            page.goto(f"{server}#/models/churn/versions/1")
            page.get_by_text("Inputs (6)").click()
            see(page.get_by_text("v(g)"))
            assert member["run_id"] in trial.get_attribute("href")
            page.goto(
                server + page.get_by_role("link", name="Open the report").get_attribute("href")
            )
            see(page.frame_locator("iframe").get_by_text(f"{summary['score']:.5f}"))


def test_ctrl_c_ends_the_server(trained):
    with serving(trained, signal.SIGINT) as link:
        assert "/runs?workflowType=machine_learning" in link


def test_a_port_in_use_is_named(trained):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(StackyardError, match=f"Port {port} cannot be used"):
            browse(None, port, SILENT, print)


@pytest.mark.browser
def test_both_pages_work_offline_and_keep_users_text_as_text(program, chromium):
    values = np.random.default_rng(0).normal(size=(240, 3))
    table = pd.DataFrame(values, columns=COLUMNS).assign(
        **{SCRIPT: np.take(CLASSES, values.argmax(1))}
    )
    table.to_csv("odd.csv", index=False)
    done = program(
        *("run", "odd.csv", "--target", SCRIPT, "--learners", "linear,naive_bayes"),
        *("--trials", 2, "--workers", 1, "--holdout", 0.25, "--folds", 3, "--method", "mean"),
    )
    assert "no report" not in done.stdout
    report(Settings(), None, Path("report.html"))
    profile(Settings(data=Path("odd.csv"), target=SCRIPT), Path("profile.html"))

    for name, caption in (("report", "on 60 held-out rows"), ("profile", "On all 240 rows")):
        address, complaints = Path(f"{name}.html").absolute().as_uri(), []
        with tab(chromium, address) as (page, refused):
            page.on("console", complaints.append)
            page.on("pageerror", complaints.append)
            page.goto(address)
            text = page.inner_text("body")
            assert all(each in text for each in (SCRIPT, *CLASSES[1:], *COLUMNS, caption))
            assert page.locator("script, img").count() == 0
            assert page.title().startswith("odd")
            if name == "profile":
                assert set(COLUMNS) <= set(page.locator("svg text").all_text_contents())
            page.set_viewport_size({"width": 400, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == 400
            assert (refused, complaints) == ([], [])
