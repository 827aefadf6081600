PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
OLDEST ?= .venv-oldest
NEWEST ?= .venv-newest
UV_OLDEST := VIRTUAL_ENV=$(OLDEST) $(OLDEST)/bin/uv pip

.PHONY: demo test lint exported notebooks pytest export test-oldest test-newest docs readme lab quarto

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

# pytest on the lower bounds of settings.ini. The tools come second, and may not move those versions.
test-oldest:
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/pip install --quiet uv
	$(UV_OLDEST) install --quiet --resolution lowest-direct --editable '.[io,dask]'
	$(UV_OLDEST) freeze --quiet --exclude-editable > $(OLDEST)/versions.txt
	$(UV_OLDEST) install --quiet --constraints $(OLDEST)/versions.txt --editable '.[dev]'
	OMP_NUM_THREADS=1 $(OLDEST)/bin/pytest -q -n auto

# pytest on the latest releases that $(PYTHON) can install, where nothing may be deprecated.
test-newest:
	$(PYTHON) -m venv --clear $(NEWEST)
	$(NEWEST)/bin/pip install --quiet --editable '.[dev]'
	OMP_NUM_THREADS=1 $(NEWEST)/bin/pytest -q -n auto -W error::FutureWarning -W error::DeprecationWarning

export: $(VENV)/.installed-dev
	$(BIN)/ruff format nbs
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export

docs: quarto $(VENV)/.installed-docs
	rm -rf _proc
	PYTHONPATH="$(CURDIR)" $(BIN)/nbdev-docs
	$(BIN)/python tools/check_links.py _docs
	@echo "To read it, with search: $(BIN)/python -m http.server --bind 127.0.0.1 --directory _docs"

readme: quarto $(VENV)/.installed-docs
	rm -rf _proc index_files
	$(BIN)/nbdev-test --save nbs/index.ipynb && $(BIN)/nbdev-clean
	PYTHONPATH="$(CURDIR)" $(BIN)/nbdev-readme

lab: $(VENV)/.installed-docs
	$(BIN)/jupyter lab nbs/contents.ipynb

# Left to itself, nbdev would download Quarto and install it as root.
quarto:
	@command -v quarto >/dev/null || { \
	echo "Quarto is needed and is not on the PATH. Get it from https://quarto.org/docs/get-started/"; \
	echo "or with 'conda install -c conda-forge quarto', and then activate that environment."; \
	exit 1; } >&2

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(VENV)/pyvenv.cfg settings.ini pyproject.toml
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/pyvenv.cfg settings.ini pyproject.toml
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(VENV)/.installed-docs: $(VENV)/pyvenv.cfg settings.ini pyproject.toml
	$(BIN)/pip install --quiet --editable '.[docs]'
	touch $@
