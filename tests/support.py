"""Tiny configs, and other things that several test files need."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.systems import System
from seldjax import get_config
from seldjax.configs.fields import build
from seldjax.features.spec import FeatureSpec
from seldjax.ops.backend import BACKENDS, default_backend
from seldjax.runs import state as run_state
from seldjax.training.mesh import Devices
from seldjax.training.trainer import Trainer

REPOSITORY = Path(__file__).parents[1]
NARROW = {
    "features.mels": 16,
    "model.channels": (8,),
    "model.bin_pools": (4,),
    "model.temporal": "gru",
    "model.width": 16,
    "model.layers": 1,
    "model.dropout": 0.1,
    "train.steps": 6,
    "train.epoch_steps": 2,
    "train.batch_size": 4,
    "train.window": 20,
    "synth.seconds": 4.0,
    "synth.gap_seconds": 1.0,
}
TINY = {
    "seld": NARROW
    | {"model.time_pools": (1,), "synth.format": "both", "synth.polyphony": 1}
    | {"synth.train_scenes": 12, "synth.val_scenes": 3, "synth.test_scenes": 3},
    "sed": NARROW
    | {"model.time_pools": (2,), "train.window": 62, "data.held_out": 0.25}
    | {"synth.strong_clips": 16, "synth.weak_clips": 10, "synth.unlabeled_clips": 4}
    | {"synth.validation_clips": 4},
}
# Enough for a tiny network to learn.
LONGER = {
    "train.steps": 1500,
    "train.epoch_steps": 750,
    "train.learning_rate": 0.01,
    "augment.bin_shift": 0,
}


def slow(*values, **options):
    """Marks one case of a test as `slow`, where another case covers the same code."""
    return pytest.param(*values, marks=pytest.mark.slow, **options)


def tiny_fields(task, root=None, more=None):
    return TINY[task] | ({"data.root": str(root)} if root else {}) | (more or {})


def tiny(task, root=None, more=None):
    return get_config(f"{task}:demo", tiny_fields(task, root, more))


def tiny_flags(task, root=None, more=None):
    fields = tiny_fields(task, root, more)
    return [f"--config={task}:demo", *(f"--config.{k}={v}" for k, v in fields.items())]


def start(*arguments, devices=1):
    """The command line in a process of its own, on the CPU."""
    return subprocess.Popen(
        [sys.executable, "-m", "seldjax", *map(str, arguments)],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, code=0):
    try:
        output = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == code, output
    return output


def paper_features(task, *layouts, **changes):
    return build(FeatureSpec, get_config(task).features, layouts=layouts, **changes)


def plane_wave(array, direction, samples=4800):
    """Noise from a unit direction, as (samples, channels) at 24 kHz."""
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(0, 0.1, samples))
    lead = array.offsets @ direction / 343 * 24_000
    turns = np.exp(2j * np.pi * np.fft.rfftfreq(samples) * lead[:, None])
    return np.fft.irfft(spectrum * turns).T * (np.array(array.patterns) @ np.r_[1, direction])


def in_float32(name=None, **changes):
    """A backend's forms at full precision, as this machine can run them."""
    backend = BACKENDS[name] if name else default_backend()
    options = default_backend().compiler_options
    changes = {"dtype": jnp.float32, "compiler_options": options, "steps_per_call": 1} | changes
    return dataclasses.replace(backend, **changes)


def trainer_of(config, backend=None, devices=None, **options):
    """A trainer on generated features."""
    system = System.of(config, backend or in_float32(), minutes=1)
    state = run_state.first_state(system.task, system.train_config, system.scaler)
    devices = devices or Devices.of(jax.devices()[:1])
    return Trainer(system.task, system.train_config, system.streams, state, devices, **options)


def first_steps(trainer, count=5):
    """The first step's gradients (replicas, values), and the losses (replicas, steps)."""
    losses = []
    for measurements in trainer.steps():
        losses.append(np.concatenate([group["loss"] for group in measurements]))
        if len(losses) == 1:  # Adam's first moment is then a tenth of the gradient
            moments = trainer.state().train_state.opt_state[1][0].mu.values()
            gradients = 10 * np.concatenate([x.reshape(len(x), -1) for x in moments], axis=1)
        if len(losses) == count:
            break
    return gradients, np.transpose(losses)


def assert_the_same(ours, theirs):
    (gradients, losses), (their_gradients, their_losses) = ours, theirs
    assert np.linalg.norm(gradients - their_gradients) < 1e-4 * np.linalg.norm(gradients)
    np.testing.assert_allclose(losses, their_losses, atol=1e-4, rtol=0)
