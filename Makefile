PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test lint exported notebooks pytest export

demo: $(VENV)/.installed
	$(BIN)/covshift demo

test: lint exported notebooks pytest

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

exported: $(VENV)/.installed-dev
	PATH="$(BIN):$$PATH" bash .ci/check-exported

# Each of the parallel workers gets one thread. numba's cache goes stale across edits of a
# notebook, so every run starts a new one.
notebooks: $(VENV)/.installed-dev
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && \
	OMP_NUM_THREADS=1 NUMBA_CACHE_DIR=$$cache $(BIN)/nbdev-test --timing

pytest: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto

export: $(VENV)/.installed-dev
	$(BIN)/ruff format nbs
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(VENV)/pyvenv.cfg settings.ini pyproject.toml
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/pyvenv.cfg settings.ini pyproject.toml
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
