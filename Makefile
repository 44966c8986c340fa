PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test bench

demo: $(VENV)/.base
	$(BIN)/python -m seldjax.main --config configs/seld.py

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest -n 2 --dist loadfile

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# On a machine with an NVIDIA GPU, JAX gets its CUDA build.
ACCELERATOR := $(if $(shell nvidia-smi -L 2>/dev/null | grep ^GPU),[cuda])

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e '.$(ACCELERATOR)'
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@

# The speed targets were set against this release of PyTorch.
$(VENV)/.bench: $(VENV)/.base
	$(BIN)/pip install --quiet -e '.[bench]' torch==2.13.0
	touch $@
