PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-core
	$(BIN)/talweg fit examples/penguins.csv --target species -o penguins.talweg
	$(BIN)/talweg predict penguins.talweg examples/penguins.csv -o .venv/penguins-predicted.csv
	head -n 6 .venv/penguins-predicted.csv

# The workers already fill the cores, and BLAS threads that wait for one another would spin.
test: .venv/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
