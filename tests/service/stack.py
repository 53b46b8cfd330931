"""The services of docker-compose.yml as plain processes on loopback, for tests and benchmarks.

    with Stack() as stack:
        stack.up()  # or stack.start("postgres"), for the database alone
        subprocess.run(["stackyard", ...], env=os.environ | stack.client_environment())

Commands, settings and health checks come from the Compose file. Only addresses and folders change.
"""

import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
LOOPBACK = "127.0.0.1"
CONTAINER_PORTS = {"postgres": 5432, "s3": 8333, "mlflow": 5000, "dashboard": 8080, "serve": 8000}
# Ports that a container keeps to itself, and that would clash between two stacks on one machine.
WEED_PORT_OPTIONS = [
    *(f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")),
    "s3.port.grpc",
]
START_SECONDS = 180
STOP_SECONDS = 20
# Interrupts the server when standard input closes, that is, even if its owner is killed.
TETHER = ["sh", "-c", 'exec 3<&0; (read -r _ <&3; kill -INT 0) & exec "$@"', "sh"]


def base_environment():
    """A PATH with what .ci/install-services installs, and none of the caller's settings."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folders = [
        Path(sys.executable).parent,
        cache / "stackyard/services/bin",
        *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
        os.environ["PATH"],
    ]
    return {"PATH": os.pathsep.join(map(str, folders)), "LANG": "C.UTF-8", "OMP_NUM_THREADS": "1"}


def run(command, environment=None, **options):
    """Run a command to its end and return its output. A failure carries its error output."""
    environment = base_environment() | (environment or {})
    if not shutil.which(command[0], path=environment["PATH"]):
        raise RuntimeError(f"{command[0]} is not installed: run .ci/install-services")
    done = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} exited with {done.returncode}: {done.stderr}")
    return done.stdout


def succeeds(command):
    done = subprocess.run(command, env=base_environment(), capture_output=True, timeout=60)
    return done.returncode == 0


def compose_config(env_file, **settings):
    files = ["--file", ROOT / "docker-compose.yml", "--env-file", env_file]
    command = ["docker-compose", *files, "--profile", "*", "config", "--format", "json"]
    return json.loads(run(command, settings))


def free_ports(count):
    """Ports below the ephemeral range, so no client takes one while its server restarts."""
    ports = []
    with ExitStack() as held:
        while len(ports) < count:
            port = random.SystemRandom().randrange(20000, 32000)
            with suppress(OSError):
                held.enter_context(socket.socket()).bind((LOOPBACK, port))
                ports.append(port)
    return ports


class Stack:
    """Services go by their Compose names. `settings` are Compose variables, as in `.env`."""

    def __init__(self, **settings):
        self._temporary = tempfile.TemporaryDirectory(prefix="stackyard-")
        self.folder = Path(self._temporary.name)
        self.folder.chmod(0o711)  # PostgreSQL may run as another user.
        names = [*CONTAINER_PORTS, *WEED_PORT_OPTIONS]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.processes = {}
        run([sys.executable, ROOT / "deploy/write_env.py", self.folder / ".env"])
        self.configure(**settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        with ExitStack() as steps:
            steps.callback(self._temporary.cleanup)
            for name in list(self.processes):
                steps.callback(self.stop, name, kill=name != "postgres")

    def configure(self, **settings):
        """Read the Compose file again, for the services that start from now on."""
        self.services = compose_config(self.folder / ".env", **settings)["services"]

    def up(self):
        """Start PostgreSQL, S3 and MLflow, and provision them."""
        self._launch("s3")  # It elects itself leader while the others start.
        for name in ("postgres", "mlflow", "s3"):
            self.start(name)
        self.provision("services")
        return self

    def start(self, name, **overrides):
        """Start a service unless it runs, with extra variables, and wait until it is healthy."""
        self._launch(name, **overrides)
        deadline = time.monotonic() + START_SECONDS
        while "healthcheck" in self.services[name] and not succeeds(self.health_check(name)):
            if not self.family(name) or time.monotonic() > deadline:
                self.stop(name, kill=True)
                raise RuntimeError(f"{name} did not start:\n{self.log(name)[-4000:]}")
            time.sleep(0.2)
        if name == "postgres" and not (initialised := self.folder / "initialised").exists():
            self.psql(f"--file={ROOT / 'deploy/databases.sql'}")
            initialised.touch()

    def stop(self, name, *, kill=False):
        """Shut a service down, or SIGKILL it as a crash would. Its data and port are kept."""
        family = self.family(name)
        process = self.processes.pop(name, None)
        if process is None:
            return
        if not kill:
            # The signals that the images stop with.
            process.send_signal(signal.SIGINT if name == "postgres" else signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.communicate()
        if name == "s3":  # No option moves these sockets into our folder.
            for option in WEED_PORT_OPTIONS:
                part = option.partition(".")[0]
                Path(f"/tmp/seaweedfs-{part}-grpc-{self.ports[option]}.sock").unlink(
                    missing_ok=True
                )

    def restart(self, name, *, kill=False):
        self.stop(name, kill=kill)
        self.start(name)

    def family(self, name):
        """The service's process and its descendants."""
        process = self.processes.get(name)
        if process is None or process.poll() is not None:
            return []
        leader = psutil.Process(process.pid)
        return [leader, *leader.children(recursive=True)]

    def health_check(self, name):
        return [self._localise(word) for word in self.services[name]["healthcheck"]["test"][1:]]

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def url(self, name):
        return f"http://{LOOPBACK}:{self.ports[name]}"

    def environment(self, name):
        """The variables that Compose gives a service, with this stack's addresses."""
        variables = self.services[name]["environment"]
        local = {key: self._localise(value) for key, value in variables.items()}
        return local | ({"PGHOST": LOOPBACK} if "PGHOST" in local else {})

    @property
    def storage_url(self):
        """The Optuna database that the `worker` and `dashboard` services use."""
        return self.environment("worker")["STACKYARD_STORAGE"]

    def fresh_storage_url(self):
        """A new, empty Optuna database."""
        database = f"optuna_{uuid.uuid4().hex}"
        self.psql(f"--command=CREATE DATABASE {database} OWNER optuna")
        return f"{self.storage_url.rpartition('/')[0]}/{database}"

    def client_environment(self):
        """What a member of the team exports. They have no role, so they see only their own work."""
        return dict(self._member)

    def add_user(self, name, role=None):
        """Create an MLflow user, and return their client environment."""
        password = self.provision("add-user", name, *(["--role", role] if role else [])).strip()
        credentials = {"MLFLOW_TRACKING_USERNAME": name, "MLFLOW_TRACKING_PASSWORD": password}
        return self.environment("worker") | credentials

    def provision(self, *arguments):
        entrypoint = map(self._localise, self.services["provision"]["entrypoint"])
        environment = self.environment("provision") | {"HOME": str(self.folder)}
        return run([*entrypoint, *arguments], environment)

    def psql(self, *arguments):
        """Run psql as the superuser."""
        address = [f"--host={self.folder / 'postgres'}", f"--port={self.ports['postgres']}"]
        options = ["--username=postgres", "--no-psqlrc", "--tuples-only", "--set=ON_ERROR_STOP=1"]
        return run(["psql", *address, *options, *arguments], self.environment("postgres"))

    @cached_property
    def _member(self):
        return self.add_user("member")

    def _localise(self, text):
        ports = {str(port): str(self.ports[name]) for name, port in CONTAINER_PORTS.items()}
        text = re.sub(r"(?<=[/@])(postgres|s3|mlflow)(?=:\d+\b)|0\.0\.0\.0", LOOPBACK, text)
        text = re.sub(r"(?:^|(?<=[:=]))\d{4}\b", lambda port: ports.get(port[0], port[0]), text)
        return text.replace("=/data", f"={self.folder}/s3").replace("/app/", f"{ROOT}/")

    def _launch(self, name, **overrides):
        if self.family(name):
            return
        self.stop(name)  # Clears up after one that died.
        service = self.services[name]
        command = [*map(self._localise, (service.get("entrypoint") or []) + service["command"])]
        home = self.folder / name
        home.mkdir(exist_ok=True)
        environment = self.environment(name) | {"HOME": str(home)} | overrides
        account = {}
        if name == "postgres":
            account = self._create_cluster(home)
            command += ["-D", home / "data", "-k", home]
        if name == "s3":
            command += [f"-{option}={self.ports[option]}" for option in WEED_PORT_OPTIONS]
            command += [f"-{part}.localSocket={home}/{part}.sock" for part in ("filer", "s3")]
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [*TETHER, *command],
                env=base_environment() | environment,
                cwd=home,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **account,
            )

    def _create_cluster(self, home):
        """Do once what the image's entry point does. Returns the account to run the server as."""
        account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            account = {"user": "postgres", "group": "postgres", "extra_groups": []}
            shutil.chown(home, "postgres", "postgres")
        if not (home / "data").exists():
            home.chmod(0o700)  # The socket in here trusts whoever reaches it.
            options = self.environment("postgres")["POSTGRES_INITDB_ARGS"].split()
            command = ["initdb", "--username=postgres", "--no-sync", *options, home / "data"]
            run(command, cwd=home, **account)
        return account
