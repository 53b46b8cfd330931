import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
import requests

from stackyard.problem.building import build_problem
from stackyard.problem.errors import StackyardError
from stackyard.problem.spec import ProblemSpec
from stackyard.problem.table import as_table
from stackyard.tracking.registry import Registry
from stackyard.workflows.following import Follower
from stackyard.workflows.invocations import RequestError, RequestReader
from stackyard.workflows.observer import SILENT
from stackyard.workflows.services import connect

JSON, CSV = "application/json", "text/csv"
ROW = {"v(g)": 0.5, "visits": 2, "plan": "pro", "member": True, "noise": None}


@pytest.fixture(scope="module")
def server(trained_folder, tmp_path_factory):
    """The address of `stackyard serve`, and the folder that it runs in."""
    folder = shutil.copytree(trained_folder, tmp_path_factory.mktemp("served") / "copy")
    command = [sys.executable, "-P", "-m", "stackyard", "serve", "--port=0", "--max-request-mb=1"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert "churn version 1 @challenger at http://127.0.0.1:" in line
            yield re.search(r"http://[\d.:]+", line)[0], folder
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


def post(address, body, kind=JSON):
    data = json.dumps(body) if isinstance(body, dict | list) else body
    return requests.post(f"{address}/invocations", data, headers={"Content-Type": kind})


def assert_as_in_the_prediction_file(answer, folder, rows):
    assert answer.status_code == 200, answer.text
    expected = pd.read_csv(folder / "predictions.csv").head(rows)
    pd.testing.assert_frame_equal(pd.DataFrame(answer.json()["predictions"]), expected, atol=1e-6)


@pytest.mark.parametrize("rows", [1, 60])
@pytest.mark.parametrize(
    "form", ["dataframe_split", "dataframe_records", "instances", "inputs", "csv", "parquet"]
)
def test_every_form_of_request_gets_the_predictions_of_the_file(server, form, rows):
    address, folder = server
    frame = pd.read_csv(folder / "new.csv").head(rows).assign(unused="x").iloc[:, ::-1]
    records = json.loads(frame.to_json(orient="records"))
    if form == "csv":
        answer = post(address, frame.to_csv(index=False), "text/csv; charset=utf-8")
    elif form == "parquet":
        answer = post(address, frame.to_parquet(), "application/vnd.apache.parquet")
    elif form == "dataframe_split":
        answer = post(address, {form: json.loads(frame.to_json(orient="split"))})
    elif form == "inputs":
        answer = post(address, {form: {name: [each[name] for each in records] for name in frame}})
    else:
        answer = post(address, {form: records})

    assert_as_in_the_prediction_file(answer, folder, rows)


def test_rows_without_names_are_in_the_order_of_training(server):
    named = post(server[0], {"inputs": ROW}).json()

    assert post(server[0], {"instances": [[*ROW.values()]]}).json() == named
    assert list(named["predictions"][0]) == ["churned", "proba_no", "proba_yes"]


@pytest.mark.parametrize("rows", [1, 50])
def test_a_long_id_beside_a_gap_comes_back_exactly(server, rows):
    records = [ROW | {"customer_id": 2**60 + 1}] * rows + [ROW]

    first, *_, last = post(server[0], {"dataframe_records": records}).json()["predictions"]

    assert (first["customer_id"], last["customer_id"]) == (2**60 + 1, None)


@pytest.mark.parametrize("rows", [1, 50])
def test_codes_in_a_csv_body_stay_text(rows):
    frame = pd.DataFrame({"code": ["01", "1", "001", "1e1"] * 20, "y": [0, 1] * 40})
    spec = ProblemSpec(target=("y",), categorical=("code",))
    schema = build_problem(as_table(frame), spec).schema

    table = RequestReader(schema).read(b"code\n" + b"01\n1\n001\n1e1\n" * rows, CSV)

    codes = schema.to_frame(schema.features(table))["code"]
    assert codes.tolist() == ["01", "1", "001", "1e1"] * rows
    with pytest.raises(RequestError, match="100,000 rows") as refusal:
        RequestReader(schema).read(b"code\n" + b"1\n" * 100_001, CSV)
    assert refusal.value.status == 413


@pytest.mark.parametrize(
    ("body", "kind", "status", "words"),
    [
        ({"instances": [ROW, ROW | {"visits": "many"}]}, JSON, 400, "Column 'visits'"),
        ({"instances": [ROW | {"visits": [1]}]}, JSON, 400, "Column 'visits'"),
        ({"instances": [ROW | {"member": "perhaps"}] * 50}, JSON, 400, "Column 'member'"),
        ({"instances": [ROW | {"plan": {"a": 1}}] * 50}, JSON, 400, "Column 'plan'"),
        ({"inputs": ROW | {"plan": ["a", "b"]}}, JSON, 400, "Column 'v(g)' has 1"),
        ("v(g),visit,plan,member,noise\n1,1,a,1,1", CSV, 400, "rename 'visit' to 'visits'"),
        ("v(g),visits,plan,member,noise\n1,1,a,1", CSV, 400, "Row 1 has 4"),
        ({"dataframe_split": {"columns": ["a", "a"], "data": [[1, 2]]}}, JSON, 400, "'a'"),
        ({"dataframe_split": [1]}, JSON, 400, "'data'"),
        ({"dataframe_records": []}, JSON, 400, "no rows"),
        ({"dataframe_records": 3}, JSON, 400, "each row"),
        ({"instances": [[1, 2]]}, JSON, 400, "training had 5"),
        ({"instances": [[]]}, JSON, 400, "visits"),
        ({"inputs": ROW | {"customer_id": "\ud800"}}, JSON, 400, "Column 'customer_id'"),
        ({"inputs": ROW | {"customer_id": float("inf")}}, JSON, 400, "Column 'customer_id'"),
        ({"inputs": ROW | {"visits": "1,250"}}, JSON, 400, "1.25. Send it as a JSON number."),
        ({"instances": [ROW | {"visits": "\ud800"}] * 50}, JSON, 400, "Column 'visits'"),
        ([ROW], JSON, 400, "dataframe_split"),
        ("{", JSON, 400, "not valid"),
        ('{"inputs": ' + "9" * 5000 + "}", JSON, 400, "not valid"),
        (b"\xff\xfe", CSV, 400, "utf-8"),
        ("", CSV, 400, "no rows"),
        ("text", "application/vnd.apache.parquet", 400, "not valid"),
        ("text", "text/plain", 415, "text/csv"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_what_is_wrong(server, body, kind, status, words):
    answer = post(server[0], body, kind)

    assert answer.status_code == status
    assert words in answer.json()["message"]


@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("value", [10**400, True, 1e999, [], ""], ids=lambda v: repr(v)[:9])
def test_no_value_is_a_failure_of_the_server(server, value, rows):
    for column in ("customer_id", *ROW):
        answer = post(server[0], {"instances": [ROW | {column: value}] + [ROW] * rows})

        assert answer.ok or f"Column '{column}'" in answer.json()["message"]


def test_a_large_request_is_refused_before_it_is_sent(server):
    connection = http.client.HTTPConnection(server[0].removeprefix("http://"), timeout=60)
    connection.request("POST", "/invocations", headers={"Content-Length": str(10**10)})
    answer = connection.getresponse()

    assert answer.status == 413
    assert b"--max-request-mb" in answer.read()
    assert post(server[0], (b" " * 2**16 for _ in range(20))).status_code == 413


def test_the_small_endpoints(server):
    from mlflow import __version__

    assert all(requests.get(f"{server[0]}/{path}").ok for path in ("ping", "health"))
    assert requests.get(f"{server[0]}/version").text == __version__
    assert requests.get(f"{server[0]}/model").json()["name"] == "churn"


def test_a_new_champion_takes_over_without_a_failed_request(server, wait_until):
    from mlflow import MlflowClient

    address, folder = server
    client = MlflowClient(*[f"sqlite:///{folder}/.stackyard/mlflow.db"] * 2)
    first = client.get_model_version("churn", "1")
    client.create_model_version("churn", first.source, first.run_id, first.tags)
    answers, stop = [], threading.Event()

    def ask():
        while not stop.wait(0.03):
            answers.append(post(address, {"inputs": ROW}))

    with ThreadPoolExecutor() as threads:
        asking = threads.submit(ask)
        try:
            wait_until(lambda: answers)
            client.set_registered_model_alias("churn", "champion", "2")
            wait_until(lambda: answers[-1].headers.get("X-Model-Version") != "1")
        finally:
            stop.set()
        asking.result()

    assert {answer.status_code for answer in answers} == {200}
    assert [answers[at].headers["X-Model-Version"] for at in (0, -1)] == ["1", "2"]


def test_it_outlasts_a_broken_champion_and_serves_one_that_others_made(trained):
    import mlflow.sklearn
    from sklearn.linear_model import LinearRegression

    client = trained.mlflow()
    doubling = LinearRegression().fit(pd.DataFrame({"x": [0.0, 1.0]}), [0, 2])
    mlflow.sklearn.save_model(doubling, "old", pip_requirements=[])
    for source in ("missing", "old"):
        client.create_model_version("churn", (trained.folder / source).as_uri())
    with connect() as services:
        registry = Registry(services.tracker, "churn")
        follower = Follower(registry, registry.find("1"), "champion", SILENT)

        registry.set_alias("champion", 2)
        with pytest.warns(UserWarning, match="Still serving version 1"):
            follower.refresh()
        assert follower.served.invoke(json.dumps({"inputs": ROW}).encode(), JSON)[0] == 200

        registry.set_alias("champion", 3)
        follower.refresh()
        assert json.loads(follower.served.invoke(b"x\n4", CSV)[1])["predictions"] == [
            pytest.approx(8)
        ]


def test_a_port_in_use_is_named(server):
    from stackyard.settings import Settings
    from stackyard.workflows.serving import serve

    port = int(server[0].rpartition(":")[2])
    with pytest.raises(StackyardError, match=f"port {port}.*--port"):
        serve(None, Settings(), "127.0.0.1", port, 1, SILENT)


def test_plain_mlflow_serves_the_model_too(trained, wait_until):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "models", "serve", "--env-manager=local"]
    command += ["--model-uri=models:/churn@challenger", "--host=127.0.0.1", f"--port={port}"]
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": trained.tracking_uri,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    address, frame = f"http://127.0.0.1:{port}", pd.read_csv("new.csv")

    def answers():
        assert process.poll() is None
        with suppress(requests.ConnectionError):
            return requests.get(f"{address}/ping").ok

    with subprocess.Popen(command, env=environment) as process:
        try:
            wait_until(answers)
            as_json = post(address, {"dataframe_split": json.loads(frame.to_json(orient="split"))})
            as_csv = post(address, frame.to_csv(index=False), CSV)
        finally:
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
            process.kill()

    assert_as_in_the_prediction_file(as_json, trained.folder, 60)
    assert_as_in_the_prediction_file(as_csv, trained.folder, 60)
