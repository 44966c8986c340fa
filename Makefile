PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The speed targets were set against this release of PyTorch.
TORCH := torch==2.13.0
PYTEST := pytest -n 2 --dist worksteal
MARKS := not slow
NEWEST_TESTS := tests/benchmarks/test_h100.py tests/runs/test_format.py tests/test_source_hash.py

.PHONY: demo test test-newest test-all bench

demo: $(VENV)/.base
	$(BIN)/python -m seldjax.main --config configs/seld.py

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/$(PYTEST) -m "$(MARKS)"

# Python 3.12 and later get another release of JAX. This environment also has XLA's CUDA compiler.
test-newest:
	.ci/newest-python $(VENV)-newest
	JAX_PLATFORMS=cpu $(VENV)-newest/bin/$(PYTEST) -m "$(MARKS)" $(NEWEST_TESTS)

# Adds the slow tests, and under the newest Python those of whole commands.
test-all: MARKS :=
test-all: NEWEST_TESTS += tests/commands/test_train.py tests/commands/test_predict.py \
	tests/training/test_devices.py -k "not (eight or host or three_tracks or recipe)"
test-all: test test-newest

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# On a machine with an NVIDIA GPU, JAX gets the CUDA build that suits its driver and card.
ACCELERATOR = $(patsubst %,[%],$(shell $(PYTHON) -I seldjax/ops/nvidia.py))

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e '.$(ACCELERATOR)'
	touch $@

# uv is several times as quick as pip, which alone finds a build of PyTorch that it is set to prefer.
$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --no-deps uv $(TORCH)
	$(BIN)/uv pip install --quiet --python $(VENV) -e '.$(ACCELERATOR)' -e '.[dev,pretrained]' $(TORCH)
	touch $@ $(VENV)/.base

$(VENV)/.bench: $(VENV)/.base
	$(BIN)/pip install --quiet -e '.[bench]' $(TORCH)
	touch $@
