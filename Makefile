PYTHON ?= python3
BIN := .venv/bin
# Service and browser tests need the programs that .ci/install-services installs.
TESTS ?= not service and not browser and not slow

.PHONY: install demo test lint format constraints bench

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

install: $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraints constraints.txt --group dev --editable ".[postgres,s3]"
	$(BIN)/python -m compileall -q build/__editable__*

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

# docs/benchmarks.md explains DATASETS, SETS and SHORT.
PEER := build/autogluon
CHOICE := --datasets "$(DATASETS)" --sets $(SETS) $(if $(SHORT),--first 2)
BRIEFLY := --seconds 30 --peer-seconds 60 --presets best_quality_v150 --results build/short.jsonl

$(PEER)/installed: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(PEER)
	$(BIN)/uv pip install --quiet --python $(PEER) --compile-bytecode \
		"autogluon.tabular[lightgbm,xgboost,catboost,fastai]==1.6.3"
	touch $@

bench: install
	$(if $(DATASETS),,$(error Give the data sets' folder: make bench DATASETS=path))
	$(BIN)/python benchmarks/index.py $(CHOICE)
	$(MAKE) $(PEER)/installed
	$(BIN)/python benchmarks/combiner_speed.py --peer-python $(PEER)/bin/python
	$(BIN)/python benchmarks/arena.py $(CHOICE) --peer-python $(PEER)/bin/python $(if $(SHORT),$(BRIEFLY))

constraints: install
	$(BIN)/uv pip freeze --python $(BIN)/python --exclude-editable \
		--exclude uv --exclude pip --exclude setuptools > constraints.txt
