# Each target sets up .venv first. `make demo PYTHON=python3.12` chooses the interpreter.
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

.PHONY: demo app test lint bench

demo: .venv/has-base
	$(BIN)/python -m itemlab demo -o itemlab-demo

app: .venv/has-app
	$(BIN)/python -m itemlab app

test: .venv/has-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers need micromamba, for R.
bench: .venv/has-base
	$(PYTHON) -m venv .peers/python
	.peers/python/bin/python -m pip install --quiet mirt==1.2.0 raschpy==1.4.0 pandas
	test -d .peers/r || micromamba create -y -q -p "$(CURDIR)/.peers/r" -c conda-forge r-base r-sirt r-mirt r-rpart r-coda r-jsonlite r-data.table
	$(BIN)/python -m benchmarks.speed .peers/python/bin/python .peers/r/bin/Rscript

.venv/has-base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	@echo > $@

.venv/has-%: .venv/has-base
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@echo > $@
