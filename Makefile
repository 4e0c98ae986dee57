# Each target sets up the virtual environment, and installs what it needs into it.
PYTHON ?= python3
# For the peers of examples/benchmarks/peers.py, which need an environment of their own.
PEER_PYTHON ?= python3.14
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-monte-carlo lint doc test-install benchmark-setup calibrate evaluate-outliers

demo: $(VENV)/has-core
	$(BIN)/python examples/demo.py

test: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --dist worksteal -m "not monte_carlo"

test-monte-carlo: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto -m monte_carlo

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

doc: $(VENV)/has-doc
	$(BIN)/python -m sphinx -W --keep-going -q doc doc/_build

# The README's examples, outside the checkout, from a wheel, an sdist and the last commit.
test-install: $(VENV)/has-lint
	set -e; directory=$$(mktemp -d); trap 'rm -rf "$$directory"' EXIT; \
	$(BIN)/python -m build --outdir "$$directory" . >/dev/null; \
	$(PYTHON) -m venv "$$directory/venv"; cd "$$directory"; \
	for source in *.whl *.tar.gz "git+file://$(CURDIR)"; do \
		venv/bin/pip install -q "$$source"; \
		venv/bin/python -m doctest "$(CURDIR)/README.md"; \
		ls venv/lib/*/site-packages/sklearn_catoni/py.typed; \
		venv/bin/pip uninstall -q -y sklearn-catoni; \
	done

benchmark-setup: $(VENV)/has-benchmark
	$(PEER_PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q --only-binary :all: glum dask-ml

calibrate: $(VENV)/has-benchmark
	PYTHONPATH=examples/benchmarks $(BIN)/python examples/calibration/calibrate.py

evaluate-outliers: $(VENV)/has-benchmark
	PYTHONPATH=examples/benchmarks $(BIN)/python examples/calibration/evaluate.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: setup.cfg | $(BIN)/python
	$(BIN)/pip install -q --no-compile -e '.$(if $(filter core,$*),,[$*])'
	touch $@
