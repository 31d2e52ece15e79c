# Every target does its own set-up; the machine needs only Python 3.11+ and Rust.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

export PYO3_PYTHON := $(BIN)/python

.PHONY: demo test test-torch lint bench build
.PRECIOUS: $(VENV)/.group-%

demo: build
	$(BIN)/python examples/demo.py

test: $(VENV)/.group-test build
	cargo test --locked
	$(BIN)/pytest

test-torch: $(VENV)/.group-torch build
	$(BIN)/pytest tests/torch

# mypy reads the types of the run-time dependencies, which `build` installs.
lint: $(VENV)/.group-lint build
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# `make bench K=rbf` selects rows. OpenBLAS chooses its own kernel, so peers run at their best.
bench: $(VENV)/.group-bench build
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE \
		$(BIN)/pytest benches -q --benchmark-quiet -k "$(K)"

build: $(VENV)/.group-demo
	env -u CONDA_PREFIX VIRTUAL_ENV="$(abspath $(VENV))" $(BIN)/maturin develop --release

$(VENV)/.group-%: pyproject.toml | $(VENV)/.pip
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# `pip install --group` needs pip 25.1.
$(VENV)/.pip:
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	touch $@
