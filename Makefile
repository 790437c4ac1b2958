PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: run test test-slow lint bench openapi pin

run: $(VENV)/for-run
	-$(BIN)/regretless compile
	$(BIN)/regretless serve $(ARGS)

test: $(VENV)/for-test
	$(BIN)/regretless compile --all
	$(PYTEST) -m "not slow" $(ARGS)

# Browsers, PostgreSQL, nginx, installs, experiments, fuzzing and long simulations.
test-slow: $(VENV)/for-test
	$(BIN)/regretless compile --all
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/for-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/for-bench
	$(BIN)/python -m benchmarks $(ARGS)

# After a change to a route or schema.
openapi: $(VENV)/for-run
	$(BIN)/python -m tests.docs.write_openapi

# Pin the newest versions that pyproject.toml allows and that the oldest supported Python can run.
pin: $(VENV)/for-test
	$(BIN)/uv pip compile pyproject.toml --all-extras --python-version 3.11.0 --quiet --upgrade \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Regretless needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/for-run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/for-test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev,embeddings,experiments,postgres]"
	@touch $@

$(VENV)/for-bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[bench]"
	@touch $@
