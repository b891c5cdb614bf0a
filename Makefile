PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test test-bounds lint bench-install

demo: .venv/.installed
	$(BIN)/driftwise compare us-stocks -s abo -s gp-kelly -s min-variance -s risk-parity -s crp -s bcrp \
		--fee 0.0005 --fill open --impact 1 --start 2006 --report demo.html

docs: .venv/.dev
	$(BIN)/sphinx-build -q -W docs build/site

test: .venv/.dev
	$(BIN)/pytest -q -n auto

# Compiled code checks no bounds, so its tests run once more with the checks on.
test-bounds: .venv/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n auto tests/engine tests/strategies tests/numerics tests/bayesopt \
		tests/covariance tests/bilevel/test_closed_form.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers hold pandas back, so they get an environment of their own. Later pips refuse Betty's metadata.
bench-install:
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q "pip<24.1"
	.venv-bench/bin/pip install -q -e ".[bench]"

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
