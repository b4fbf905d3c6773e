PYTHON ?= python3
BIN := .venv/bin
BENCH := build/bench/bin
INSTALLED := .venv/installed
SOURCES := build/sources.txt
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

# A strict editable install is a tree of links under build/, laid out as the wheel is, which mypy and import-linter can read.
EDITABLE := install --quiet --constraint constraints.txt --config-settings editable_mode=strict --editable
RESOLVE := $(BIN)/uv pip compile pyproject.toml --only-binary :all: --no-annotate --custom-compile-command 'make constraints'

.PHONY: report install test test-fast lint docs bench bench-checks constraints always

report: $(INSTALLED)
	$(BIN)/esseen run

install: $(INSTALLED)

test: $(INSTALLED)
	$(ONE_THREAD) $(BIN)/pytest -n auto

test-fast: $(INSTALLED)
	$(ONE_THREAD) $(BIN)/pytest -n auto -m 'not slow'

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/deptry validate kernels suites reports

# The site opens from site/index.html. Any warning fails the build. The theme's notice on MkDocs 2 does not apply.
docs: $(INSTALLED)
	NO_MKDOCS_2_WARNING=1 PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/mkdocs build

# The peers bring pytest plugins that would load in the tests, so they get an environment of their own.
# stochastic pins NumPy 1, but runs on NumPy 2.
bench: $(INSTALLED)
	test -x $(BENCH)/pip || $(BIN)/python -m venv build/bench
	$(BENCH)/pip $(EDITABLE) '.[dev,bench]'
	$(BENCH)/pip install --quiet --no-deps stochastic==0.6.0 pymle-diffusion==0.0.9
	$(ONE_THREAD) $(BENCH)/python benchmarks/run.py
	$(ONE_THREAD) $(BENCH)/python benchmarks/fit_speed.py
	$(ONE_THREAD) $(BENCH)/python benchmarks/studies.py
	$(ONE_THREAD) $(BENCH)/python benchmarks/screens.py
	$(ONE_THREAD) $(BENCH)/python benchmarks/experiments.py
	$(BENCH)/python benchmarks/brackets.py
	$(BENCH)/python benchmarks/report.py
	$(ONE_THREAD) $(BIN)/python benchmarks/whole_runs.py $(ROWS)

bench-checks: $(INSTALLED)
	$(ONE_THREAD) $(BIN)/python benchmarks/looks.py 200
	$(ONE_THREAD) $(BIN)/python benchmarks/faults.py 5
	$(ONE_THREAD) $(BIN)/python benchmarks/searches.py 5
	$(ONE_THREAD) $(BIN)/python benchmarks/scipy_laws.py
	$(ONE_THREAD) $(BIN)/python benchmarks/small_laws.py

# Pins what pyproject.toml has gained, and keeps the other pins. `make constraints UPGRADE=1` renews them all.
# The lowest versions are resolved without the test tools, which declare no bounds.
constraints: RESOLVE += $(if $(UPGRADE),--upgrade)
constraints: $(SOURCES)
	test -x $(BIN)/uv || $(MAKE) install
	$(RESOLVE) --quiet --python-version 3.11 --extra dev --output-file constraints.txt
	$(RESOLVE) --quiet --python-version 3.14 --extra dask --extra parquet --extra test --output-file .ci/newest.txt
	$(RESOLVE) --python-version 3.11 --extra dask --extra parquet --resolution lowest-direct >build/lowest.txt
	$(RESOLVE) --quiet --python-version 3.11 --extra dask --extra parquet --extra test --constraint build/lowest.txt --output-file .ci/lowest.txt

$(INSTALLED): pyproject.toml constraints.txt $(SOURCES)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "esseen needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip $(EDITABLE) '.[dev]'
	$(BIN)/python -m compileall -q build/__editable__*
	touch $@

# Each file has its own link, so this list is rewritten when one is added or removed, or when build/ was deleted.
$(SOURCES): always
	@mkdir -p build
	@find validate kernels suites reports -name '.*' -prune -o -name __pycache__ -prune -o -type f -print | LC_ALL=C sort >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi
