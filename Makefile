PYTHON ?= python3
BIN := .venv/bin
SOURCES := Cargo.toml Cargo.lock $(shell find src -name '*.rs')
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python

# Cargo would otherwise look for the job server of `make --jobs`.
unexport MAKEFLAGS MFLAGS

.PHONY: run test test-rust test-python lint lint-rust lint-python install-check

run: .venv/built
	mkdir -p results
	$(BIN)/permforest report python/permforest/datasets/titanic.csv --target Survived \
		--feature-group ticket=Pclass,Fare --out results/titanic.html
	$(BIN)/permforest study --quick --out results/quick

test: test-rust test-python

# The kernels are tested on each instruction set.
test-rust:
	for simd in best avx2 baseline; do PERMFOREST_SIMD=$$simd cargo test --locked || exit; done

test-python: .venv/built
	$(BIN)/pytest --numprocesses 2

lint: lint-rust lint-python

lint-rust: .venv/ready
	cargo fmt --check
	cargo clippy --locked --all-targets --features python -- -D warnings

lint-python: .venv/built
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/stubtest permforest._core --mypy-config-file pyproject.toml

install-check: .venv/built
	$(BIN)/python tests/install_check.py wheel

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=26.3' maturin
	$(BIN)/pip install --quiet --group test --group lint
	touch $@

.venv/built: .venv/ready $(SOURCES)
	$(BIN)/maturin develop --release --locked
	touch $@
