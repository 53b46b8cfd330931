"""docker-compose.yml, as Compose reads it and as its programs behave when started from it."""

import ipaddress
import re
import shutil
import stat
import subprocess
import sys
import uuid
from contextlib import contextmanager

import boto3
import optuna
import psutil
import psycopg
import pytest
import requests
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from .stack import ROOT, Stack, compose_config, run, succeeds

SERVERS = ["postgres", "s3", "mlflow"]


def write_env(path):
    run([sys.executable, "-I", "-S", ROOT / "deploy/write_env.py", path])
    return dict(line.split("=") for line in path.read_text().splitlines())


def connect(url, **changes):
    return psycopg.connect(url.replace("+psycopg", ""), autocommit=True, **changes)


def credentials(environment):
    return environment["MLFLOW_TRACKING_USERNAME"], environment["MLFLOW_TRACKING_PASSWORD"]


@contextmanager
def signed_in(environment):
    with pytest.MonkeyPatch.context() as patch:
        for key, value in environment.items():
            patch.setenv(key, value)
        yield MlflowClient(environment["MLFLOW_TRACKING_URI"])


def refused():
    return pytest.raises((MlflowException, requests.HTTPError), match=r"403|Permission denied")


@pytest.fixture(scope="module")
def services():
    with Stack() as unstarted:
        return unstarted.services


@pytest.fixture
def logged(stack):
    """A member's run with one artifact, and a model of theirs that has the experiment's name."""
    name = f"compose-{uuid.uuid4().hex}"
    with signed_in(stack.client_environment()) as client:
        info = client.create_run(client.create_experiment(name)).info
        client.log_text(info.run_id, name, "note.txt")
        client.create_registered_model(name)
        client.create_model_version(name, info.artifact_uri, info.run_id)
        client.set_registered_model_alias(name, "champion", "1")
    return name, info


def test_passwords_are_random_private_and_never_overwritten(tmp_path):
    first, second = write_env(tmp_path / "first"), write_env(tmp_path / "second")
    passwords = [*first.values(), *second.values()]
    assert len(set(passwords)) == len(passwords)
    assert min(map(len, passwords)) >= 32
    assert stat.S_IMODE((tmp_path / "first").stat().st_mode) == 0o600
    assert write_env(tmp_path / "first") == first


def test_no_password_has_a_default(tmp_path):
    passwords = write_env(tmp_path / ".env")
    for name in passwords:
        others = "".join(f"{key}={value}\n" for key, value in passwords.items() if key != name)
        (tmp_path / "partial").write_text(others)
        with pytest.raises(RuntimeError, match=rf"{name}.*deploy/write_env\.py"):
            compose_config(tmp_path / "partial")


def test_passwords_come_from_the_env_file_and_stay_off_command_lines(tmp_path):
    passwords = set(write_env(tmp_path / ".env").values())
    for service in compose_config(tmp_path / ".env")["services"].values():
        for key, value in service["environment"].items():
            assert value in passwords or not re.search("PASSWORD|SECRET", key)
        commands = f"{service['command']} {service.get('healthcheck')}"
        assert not any(password in commands for password in passwords)


def test_published_ports_are_on_loopback_and_have_health_checks(services):
    published = {name: service for name, service in services.items() if "ports" in service}
    assert published.keys() == {"postgres", "mlflow", "dashboard", "serve"}
    for service in published.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert service["healthcheck"]["test"]


def test_images_are_pinned_and_do_not_run_as_root(services):
    dockerfile = (ROOT / "Dockerfile").read_text()
    pulled = [service for service in services.values() if "build" not in service]
    images = re.findall(r"(?m)^FROM (\S+)", dockerfile) + [each["image"] for each in pulled]
    users = re.findall(r"(?m)^USER (\S+)", dockerfile) + [each["user"] for each in pulled]
    assert len(images) == len(users) == 3
    assert all(re.search(r":\d+\.\d+", image) for image in images)
    assert not {"root", "0"} & {user.partition(":")[0] for user in users}


def test_the_programs_under_test_are_the_pinned_releases(services):
    seaweedfs = services["s3"]["image"].partition(":")[2]
    postgres_major = services["postgres"]["image"].partition(":")[2].partition(".")[0]
    assert seaweedfs in run(["weed", "version"]).split()
    assert f" {postgres_major}." in run(["postgres", "--version"])


def test_nothing_reports_home(services):
    assert "-master.telemetry=false" in services["s3"]["command"]
    for name in ("mlflow", "provision", "worker", "serve"):
        environment = services[name]["environment"]
        assert environment["MLFLOW_DISABLE_TELEMETRY"] == "true"
        assert environment["MLFLOW_MODEL_CATALOG_URI"] == ""
        assert environment["AWS_EC2_METADATA_DISABLED"] == "true"


def test_the_slurm_script_refuses_to_start_without_the_shared_database():
    with pytest.raises(RuntimeError, match="STACKYARD_STORAGE: export it"):
        run([ROOT / "deploy/slurm-workers.sh", "churn"])


@pytest.mark.parametrize("name", SERVERS)
def test_every_socket_of_a_test_server_is_on_loopback(stack, name):
    sockets = [each for process in stack.family(name) for each in process.net_connections()]
    hosts = {address.ip for each in sockets for address in (each.laddr, each.raddr) if address}
    assert hosts
    assert all(ipaddress.ip_address(host).is_loopback for host in hosts)


def test_the_health_check_fails_under_a_host_name_that_mlflow_refuses(stack):
    worker_host = stack.services["worker"]["environment"]["MLFLOW_TRACKING_URI"].split("/")[2]
    assert f"Host: {worker_host}" in stack.services["mlflow"]["healthcheck"]["test"]

    check = stack.health_check("mlflow")
    renamed = [word.replace("Host: mlflow", "Host: renamed") for word in check]
    assert succeeds(check)
    assert not succeeds(renamed)
    assert succeeds([*renamed[:-1], f"{stack.url('mlflow')}/health"])


def test_a_public_host_is_added_to_the_allowed_ones(services):
    with Stack(PUBLIC_HOST="mlflow.example.org") as public:
        environment = public.services["mlflow"]["environment"]
    private = services["mlflow"]["environment"]["MLFLOW_SERVER_ALLOWED_HOSTS"]
    assert environment["MLFLOW_SERVER_ALLOWED_HOSTS"] == f"{private},mlflow.example.org"
    assert environment["MLFLOW_SERVER_CORS_ALLOWED_ORIGINS"] == "https://mlflow.example.org"


def test_artifacts_go_through_mlflow_to_s3(stack, logged, tmp_path):
    name, info = logged
    assert not any("S3" in key or "AWS_SECRET" in key for key in stack.client_environment())
    content = bytes(range(256)) * 40_000  # Large enough for a multipart upload.
    (tmp_path / "large.bin").write_bytes(content)
    (copies := tmp_path / "copies").mkdir()
    with signed_in(stack.client_environment()) as client:
        client.log_artifact(info.run_id, tmp_path / "large.bin")
        client.download_artifacts(info.run_id, "large.bin", copies)
    assert (copies / "large.bin").read_bytes() == content

    key = f"{info.experiment_id}/{info.run_id}/artifacts/note.txt"
    with signed_in(stack.environment("provision")):
        s3 = boto3.Session().client("s3", endpoint_url=stack.url("s3"))
        assert s3.get_object(Bucket="artifacts", Key=key)["Body"].read().decode() == name
    assert requests.get(f"{stack.url('s3')}/artifacts/{key}").status_code == 403


def test_work_is_closed_to_everyone_without_a_permission(stack, logged):
    name, info = logged
    owner = credentials(stack.client_environment())
    stranger = credentials(stack.add_user("stranger"))
    for path in [
        f"mlflow/experiments/get-by-name?experiment_name={name}",
        f"mlflow/runs/get?run_id={info.run_id}",
        f"mlflow/registered-models/get?name={name}",
        f"mlflow-artifacts/artifacts/{info.experiment_id}/{info.run_id}/artifacts/note.txt",
    ]:
        url = f"{stack.url('mlflow')}/api/2.0/{path}"
        users = [owner, None, (owner[0], "a mistyped password"), stranger]
        assert [requests.get(url, auth=user).status_code for user in users] == [200, 401, 401, 403]


def test_workers_log_to_a_members_experiment_and_cannot_promote_or_delete(stack, logged, tmp_path):
    name, info = logged
    with signed_in(stack.environment("worker")) as client:
        client.download_artifacts(info.run_id, "note.txt", tmp_path)
        trial = client.create_run(client.get_experiment_by_name(name).experiment_id).info.run_id
        client.log_metric(trial, "score", 0.5)
        client.log_text(trial, "oof", "oof.txt")
        client.set_terminated(trial)
        artifacts = get_artifact_repository(client.get_run(trial).info.artifact_uri)
        with refused():
            client.set_registered_model_alias(name, "champion", "1")
        with refused():
            client.delete_experiment(info.experiment_id)
        with refused():
            artifacts.delete_artifacts("oof.txt")
    with signed_in(stack.client_environment()) as client:
        assert client.get_run(trial).data.metrics == {"score": 0.5}
        assert [each.path for each in client.list_artifacts(trial)] == ["oof.txt"]


def test_the_model_server_reads_and_a_maintainer_writes(stack, logged, tmp_path):
    name, info = logged
    with signed_in(stack.environment("serve")) as client:
        champion = client.get_model_version_by_alias(name, "champion")
        client.download_artifacts(champion.run_id, "note.txt", tmp_path)
        with refused():
            client.create_run(info.experiment_id)
    assert (tmp_path / "note.txt").read_text() == name
    with signed_in(stack.add_user("maintainer", "maintainers")) as client:
        client.delete_registered_model_alias(name, "champion")
        assert client.get_registered_model(name).aliases == {}


def test_an_owner_shares_one_experiment(stack, logged):
    _, info = logged
    colleague = stack.add_user("colleague")
    requests.post(
        f"{stack.url('mlflow')}/api/3.0/mlflow/users/permissions/grant",
        auth=credentials(stack.client_environment()),
        json={
            "username": "colleague",
            "resource_type": "experiment",
            "resource_id": info.experiment_id,
            "permission": "EDIT",
        },
    ).raise_for_status()
    with signed_in(colleague) as client:
        assert client.create_run(info.experiment_id).info.status == "RUNNING"


def test_data_survives_a_crash_of_every_server_and_provisioning_again(stack, logged, tmp_path):
    name, info = logged
    for server in SERVERS:
        stack.stop(server, kill=True)
    stack.up()
    with signed_in(stack.environment("worker")) as client:
        client.download_artifacts(info.run_id, "note.txt", tmp_path)
        client.log_text(info.run_id, "after", "after.txt")
    assert (tmp_path / "note.txt").read_text() == name


def test_the_optuna_login_needs_its_password_and_cannot_open_mlflows_database(postgres):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        connect(postgres.storage_url, password="a mistyped password")
    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        connect(postgres.storage_url, dbname="mlflow")


def test_fresh_databases_share_nothing(postgres, storage_url):
    with connect(storage_url) as first, connect(postgres.fresh_storage_url()) as second:
        first.execute("CREATE TABLE mark ()")
        assert second.execute("SELECT to_regclass('mark')").fetchone() == (None,)


def test_the_dashboard_shows_studies_and_cannot_delete_them(postgres):
    storage = optuna.storages.RDBStorage(postgres.storage_url)
    optuna.create_study(storage=storage, study_name="shown")
    postgres.start("dashboard")
    try:
        api = f"{postgres.url('dashboard')}/api/studies"
        listed = {each["study_name"]: each for each in requests.get(api).json()["study_summaries"]}
        study = f"{api}/{listed['shown']['study_id']}"
        assert requests.get(study).ok
        assert not requests.delete(study, json={}).ok
        assert "permission denied for table" in postgres.log("postgres")
    finally:
        postgres.stop("dashboard")
        optuna.delete_study(storage=storage, study_name="shown")
        storage.engine.dispose()


@pytest.mark.parametrize("ending", ["raise KeyboardInterrupt", "os.kill(os.getpid(), 9)"])
def test_servers_end_with_their_owner(ending):
    script = f"""
import os
from tests.service.stack import Stack
with Stack() as stack:
    stack.start("postgres")
    print(stack.folder, stack.processes["postgres"].pid, flush=True)
    input()
    {ending}
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, text=True, **pipes) as owner:
        folder, pid = owner.stdout.readline().split()
        server = psutil.Process(int(pid))
        owner.communicate("\n")
    server.wait(60)
    assert not server.is_running()
    shutil.rmtree(folder, ignore_errors=True)
