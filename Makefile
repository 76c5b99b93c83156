PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
# Tests that between them call on every dependency but PyTorch.
LOWEST_TESTS := tests/io tests/saving tests/released/test_model_files.py tests/tabular/test_features.py \
	tests/estimators/test_estimators.py tests/online/test_river.py tests/plot/test_plots.py \
	tests/blocks/test_no_client.py tests/blocks/test_threads.py \
	tests/tabular/deploy/test_engines.py::test_every_kind_of_model_on_hard_rows

.PHONY: demo test test-lowest lint reference

demo: .venv/has-kernels
	$(BIN)/talweg fit examples/penguins.csv --target body_mass_g --model additive -o penguins.talweg
	$(BIN)/talweg predict penguins.talweg examples/penguins.csv -o .venv/penguins-predicted.csv
	head -n 6 .venv/penguins-predicted.csv

# An editable install comes without compiled kernels, so setting up includes those that the demo needs.
.venv/has-kernels: .venv/has-core
	$(BIN)/talweg compile additive
	touch $@

# The workers already fill the cores, and BLAS threads that wait for one another would spin.
test: .venv/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4

test-lowest: $(LOWEST)/pins.txt
	OPENBLAS_NUM_THREADS=1 $(LOWEST)/bin/python -m pytest -q -n auto --maxprocesses 4 --disable-warnings $(LOWEST_TESTS)

$(LOWEST)/pins.txt: pyproject.toml .ci/lowest_pins.py
	$(PYTHON) -m venv $(LOWEST)
	$(PYTHON) .ci/lowest_pins.py > $@.new
	$(LOWEST)/bin/python -m pip install -q --no-compile --prefer-binary -r $@.new -e .
	$(LOWEST)/bin/python -m pip install -q --no-compile --no-deps $$($(PYTHON) .ci/lowest_pins.py river)
	mv $@.new $@

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reference: .venv/has-test
	$(BIN)/python tools/write_reference.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
