# Needs only Python 3.11+ and Rust. Each target sets up its own environment in .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
export PATH := $(BIN):$(PATH)
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(BIN)/python

RUST := Cargo.toml Cargo.lock $(shell find rust -name '*.rs' -o -name Cargo.toml)

.PHONY: test lint bench clean

test: lint
	cargo test --locked -p cytosift-core
	"$(BIN)/python" -m pytest

lint: .venv/built
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	"$(BIN)/mypy"
	"$(BIN)/stubtest" --mypy-config-file pyproject.toml cytosift._core

bench: .venv/built
	"$(BIN)/pip" install --quiet --editable ".[test,bench]"
	"$(BIN)/python" -m pytest benches --capture=no
	cargo bench --locked -p cytosift-core

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/built: .venv/pyvenv.cfg pyproject.toml $(RUST)
	"$(BIN)/pip" install --quiet --editable ".[test]"
	touch $@

clean:
	rm -rf .venv target python/cytosift/_core.*.so python/cytosift/_core.pyd
