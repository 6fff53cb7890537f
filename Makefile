# Each target first installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint bench check-slurm check-kubernetes check-s3 check-install

demo: .venv/.dev
	$(BIN)/python examples/demo.py demo

# It also builds the manual into build/manual.
test: lint
	$(BIN)/pytest -q -n 2 --dist worksteal

test-all: lint
	$(BIN)/pytest -q -n 2 --dist worksteal -m ""

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build

# OPENBLAS_CORETYPE would slow the peers. Choose benchmarks with, say, ONLY="S1 S10".
bench: .venv/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ONLY)

# Each script says which programs it needs.
check-slurm check-kubernetes check-s3 check-install: check-%: .venv/.dev
	PATH="$(CURDIR)/$(BIN):$$PATH" deploy/checks/$*.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/.bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[bench]"
	touch $@
