from pathlib import Path

import pytest

from .stack import Stack


@pytest.hookimpl(tryfirst=True)  # Before -m selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.service)


@pytest.fixture(scope="session")
def postgres():
    """The stack, with at least PostgreSQL running. A test that stops a server starts it again."""
    with Stack() as stack:
        stack.start("postgres")
        yield stack


@pytest.fixture(scope="session")
def stack(postgres):
    """The same stack, with S3 and the MLflow server too."""
    return postgres.up()


@pytest.fixture
def storage_url(postgres):
    """An empty Optuna database."""
    return postgres.fresh_storage_url()


@pytest.fixture
def team_environment(stack, storage_url):
    """A member's variables: an empty Optuna database, and the MLflow server that tests share."""
    return stack.client_environment() | {"STACKYARD_STORAGE": storage_url}
