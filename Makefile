PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The speed targets were set against this release of PyTorch.
TORCH := torch==2.13.0
NEWEST_TESTS ?= tests/commands/test_train.py tests/commands/test_predict.py tests/runs \
	tests/test_source_hash.py tests/training/test_devices.py tests/benchmarks/test_h100.py \
	-k "not (eight or host or three_tracks or recipe)"

.PHONY: demo test test-newest bench

demo: $(VENV)/.base
	$(BIN)/python -m seldjax.main --config configs/seld.py

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest -n 2 --dist loadfile

# Python 3.12 and later get another release of JAX. This environment also has XLA's CUDA compiler.
test-newest:
	.ci/newest-python $(VENV)-newest
	JAX_PLATFORMS=cpu $(VENV)-newest/bin/pytest -n 2 --dist loadfile $(NEWEST_TESTS)

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# On a machine with an NVIDIA GPU, JAX gets the CUDA build that suits its driver and card.
ACCELERATOR = $(patsubst %,[%],$(shell $(PYTHON) -I seldjax/ops/nvidia.py))

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e '.$(ACCELERATOR)'
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(BIN)/pip install --quiet --no-compile -e '.[dev,pretrained]' $(TORCH)
	touch $@

$(VENV)/.bench: $(VENV)/.base
	$(BIN)/pip install --quiet -e '.[bench]' $(TORCH)
	touch $@
