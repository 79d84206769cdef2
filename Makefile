# Needs only Python 3.11+ and Rust. Each target sets up its own environment in .venv.
PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := $(CURDIR)/.venv/$(SCRIPTS)
export PATH := $(BIN):$(PATH)
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(BIN)/python

RUST := Cargo.toml Cargo.lock $(shell find rust -name '*.rs' -o -name Cargo.toml)

.PHONY: test lint lint-rust test-rust fcsparser bench docs clean

# Compiling and type checking each leave a core idle, so they run side by side.
test:
	$(MAKE) --jobs=2 .venv/built test-rust lint fcsparser
	"$(BIN)/python" -m pytest --numprocesses=2 --dist=loadfile

test-rust:
	cargo test --locked -p cytosift-core

lint: .venv/built lint-rust
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/stubtest" --mypy-config-file pyproject.toml cytosift._core

lint-rust: .venv/pyvenv.cfg
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

# fcsparser, the FCS reader's oracle, needs NumPy 1 and so an environment of its own.
fcsparser: .venv-numpy1/ready .venv/built
	PYTHONPATH=python .venv-numpy1/$(SCRIPTS)/python -m pytest tests/files/test_fcs.py

bench: .venv/built
	"$(BIN)/pip" install --quiet --editable ".[test,bench]"
	"$(BIN)/python" -m pytest benches --capture=no --durations=20

docs: .venv/built
	"$(BIN)/pip" install --quiet --editable ".[docs]"
	"$(BIN)/pdoc" cytosift --docformat numpy --no-show-source --output-directory site

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/built: .venv/pyvenv.cfg pyproject.toml $(RUST)
	"$(BIN)/pip" install --quiet --editable ".[test]"
	touch $@

# pyarrow 26 refuses NumPy 1 and fcsparser needs six, though neither declares it.
.venv-numpy1/ready:
	$(PYTHON) -m venv .venv-numpy1
	.venv-numpy1/$(SCRIPTS)/pip install --quiet "numpy==1.26.*" "pyarrow<26" fcsparser==0.2.8 six \
		flowio hypothesis lazy-loader lxml msgspec pytest safetensors xxhash
	touch $@

clean:
	rm -rf .venv .venv-numpy1 target python/cytosift/_core.*.so python/cytosift/_core.pyd
