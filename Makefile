PYTHON ?= python3
BIN := .venv/bin
# Service and browser tests need the programs that .ci/install-services installs.
TESTS ?= not service and not browser and not slow

.PHONY: install demo test lint format constraints

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

install: $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraints constraints.txt --group dev --editable ".[postgres,s3]"

demo: install
	$(BIN)/python examples/demo.py

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m "$(TESTS)"

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

constraints: install
	$(BIN)/uv pip freeze --python $(BIN)/python --exclude-editable \
		--exclude uv --exclude pip --exclude setuptools > constraints.txt
