"""Write the random passwords that docker-compose.yml needs. An existing file is left alone."""

import argparse
import os
import secrets
from pathlib import Path

SECRETS = (
    "POSTGRES_PASSWORD",
    "OPTUNA_DB_PASSWORD",
    "MLFLOW_DB_PASSWORD",
    "DASHBOARD_DB_PASSWORD",
    "S3_PASSWORD",
    "MLFLOW_ADMIN_PASSWORD",
    "MLFLOW_WORKER_PASSWORD",
    "MLFLOW_SERVE_PASSWORD",
    "MLFLOW_SECRET_KEY",
)


def write_env(path: Path) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with os.fdopen(descriptor, "w") as file:
        # Hexadecimal needs no quoting in a URL or a shell.
        file.writelines(f"{name}={secrets.token_hex(24)}\n" for name in SECRETS)


def main() -> None:
    beside_compose_file = Path(__file__).resolve().parents[1] / ".env"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, default=beside_compose_file)
    path = parser.parse_args().path
    try:
        write_env(path)
    except FileExistsError:
        print(f"Kept {path}: the databases may already hold its passwords.")
    except OSError as error:
        parser.exit(2, f"Cannot write {path}: {error.strerror}.\n")
    else:
        print(f"Wrote {path}. Keep a copy with your backups.")


if __name__ == "__main__":
    main()
