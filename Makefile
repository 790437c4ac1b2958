PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: run test test-slow lint bench openapi pin

run: $(VENV)/for-run
	$(BIN)/regretless serve $(ARGS)

test: $(VENV)/for-test
	$(BIN)/python -m tests.support.precompile
	$(PYTEST) -m "not slow" $(ARGS)

# Browsers, PostgreSQL, nginx, installs, experiments, fuzzing and long simulations.
test-slow: $(VENV)/for-test
	$(BIN)/python -m tests.support.precompile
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

# Pin the newest versions that pyproject.toml allows.
pin:
	$(PYTHON) -m venv --clear .venv-pin
	.venv-pin/bin/pip install --quiet ".[dev,experiments,postgres,bench]"
	.venv-pin/bin/pip freeze --exclude regretless > constraints.txt
	rm -r .venv-pin

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Regretless needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/for-run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/for-test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev,experiments,postgres]"
	@touch $@

$(VENV)/for-bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[bench]"
	@touch $@
