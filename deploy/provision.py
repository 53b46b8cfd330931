"""Set up the team service's bucket, roles and users, as MLflow's administrator."""

import argparse
import os
import secrets
import sys
from typing import Any
from urllib.parse import urlsplit

import boto3
import requests

# Each role's permission on every experiment and registered model, present and future.
ROLES = {
    "readers": {"experiment": "READ", "registered_model": "READ"},
    "workers": {"experiment": "EDIT", "registered_model": "READ"},
    "maintainers": {"experiment": "MANAGE", "registered_model": "MANAGE"},
}
USERS_API = "2.0/mlflow/users"
ROLES_API = "3.0/mlflow/roles"


def call(method: str, endpoint: str, **body: object) -> Any:
    # Plain REST, because importing MLflow's own client loads its whole server.
    response = requests.request(
        method,
        f"{os.environ['MLFLOW_TRACKING_URI']}/api/{endpoint}",
        auth=(os.environ["MLFLOW_TRACKING_USERNAME"], os.environ["MLFLOW_TRACKING_PASSWORD"]),
        json=body or None,
        timeout=60,
    )
    if not response.ok:
        sys.exit(f"MLflow refused {endpoint} ({response.status_code}): {response.text}")
    return response.json()


def roles() -> dict[str, Any]:
    return {role["name"]: role for role in call("GET", f"{ROLES_API}/list")["roles"]}


def usernames() -> set[str]:
    return {user["username"] for user in call("GET", f"{USERS_API}/list")["users"]}


def create_bucket() -> None:
    bucket = urlsplit(os.environ["MLFLOW_ARTIFACTS_DESTINATION"]).netloc
    s3 = boto3.client("s3", endpoint_url=os.environ["MLFLOW_S3_ENDPOINT_URL"])
    if bucket not in {existing["Name"] for existing in s3.list_buckets()["Buckets"]}:
        s3.create_bucket(Bucket=bucket)


def create_roles() -> None:
    for name in ROLES.keys() - roles().keys():
        call("POST", f"{ROLES_API}/create", workspace="default", name=name)
    existing = roles()
    for name, permissions in ROLES.items():
        # A role that has grants may have been narrowed on purpose.
        if existing[name]["permissions"]:
            continue
        for resource_type, permission in permissions.items():
            call(
                "POST",
                f"{ROLES_API}/permissions/add",
                role_id=existing[name]["id"],
                resource_type=resource_type,
                resource_pattern="*",
                permission=permission,
            )


def create_user(name: str, password: str, role: str | None) -> None:
    call("POST", f"{USERS_API}/create", username=name, password=password)
    if role:
        call("POST", f"{ROLES_API}/assign", username=name, role_id=roles()[role]["id"])


def set_up_services() -> None:
    create_bucket()
    create_roles()
    existing = usernames()
    for name, role in [("worker", "workers"), ("serve", "readers")]:
        password = os.environ[f"MLFLOW_{name.upper()}_PASSWORD"]
        if name in existing:
            call("PATCH", f"{USERS_API}/update-password", username=name, password=password)
        else:
            create_user(name, password, role)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("services", help="create the bucket, the roles and the services' users")
    add_user = commands.add_parser("add-user", help="create a user and print their password")
    add_user.add_argument("name")
    add_user.add_argument("--role", choices=ROLES)
    arguments = parser.parse_args()
    if arguments.command == "services":
        set_up_services()
    else:
        password = secrets.token_hex(16)
        create_user(arguments.name, password, arguments.role)
        print(password)


if __name__ == "__main__":
    main()
