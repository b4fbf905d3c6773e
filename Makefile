PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: report test lint bench

report: $(INSTALLED)
	$(BIN)/esseen run

test: $(INSTALLED)
	$(BIN)/pytest -n auto

# import-linter cannot follow package-dir, so it reads a copy that is laid out as the installed package is.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	rm -rf build/layout && mkdir -p build/layout
	cp -R validate build/layout/esseen && cp -R kernels suites reports build/layout/esseen
	PYTHONPATH=build/layout $(BIN)/lint-imports --no-cache

# stochastic pins NumPy 1, but runs on NumPy 2.
bench: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/pip install --quiet --no-deps stochastic==0.6.0
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/run.py
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/studies.py
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/screens.py

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "esseen needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dask,dev]'
	touch $@
