"""Checks that need several devices, which must be asked for before JAX starts."""

import dataclasses
import re

import jax
import pytest

from benchmarks.systems import System
from seldjax import UserError, get_config
from seldjax.configs import sed, seld
from seldjax.ops.backend import BACKENDS, KERNELS
from seldjax.runs import state as run_state
from seldjax.training.loader import Loader, training_calls
from seldjax.training.mesh import Devices
from seldjax.training.step import make_train_step
from tests.support import assert_the_same, first_steps, in_float32, slow, tiny, trainer_of

VARIANTS = [f"seld:{v}" for v in seld.VARIANTS] + [f"sed:{v}" for v in sed.VARIANTS]


@pytest.mark.parametrize(
    ("task", "more"),
    [
        ("seld", {"model.temporal": "conformer", "model.block": "cnn", "augment.mix": 0.5}),
        ("sed", {"train.shares": (1, 1, 2)}),  # streams that do not divide over the devices
        slow("seld", {"train.replicas": 2}),
    ],
)
def test_four_devices_are_the_same_as_one(task, more):
    kernels = KERNELS if task == "seld" else ()
    config = tiny(task, more=more | {"model.attention_heads": 1})
    backend = in_float32(stack_replicas=True, kernels=kernels)
    four, one = (trainer_of(config, backend, Devices.of(jax.devices()[:n])) for n in (4, 1))
    assert four.devices.replica_axis == config.train.replicas
    assert "all-reduce" in four.compiled.as_text()
    assert_the_same(first_steps(four), first_steps(one))


def test_a_batch_that_does_not_divide_names_the_nearest():
    with pytest.raises(UserError, match=r"over 8 devices\. Use 8 or 16"):
        trainer_of(tiny("seld", more={"train.batch_size": 12}), devices=Devices.of(jax.devices()))


@pytest.mark.parametrize(
    ("name", "more"),
    [
        *((n, {}) if n == "sed:model4" else slow(n, {}) for n in VARIANTS),
        slow("seld:medium", {"train.optimiser": "adam"}),  # so that only Muon's products may round
    ],
)
def test_every_variant_lowers_for_accelerators(name, more):
    devices, config = Devices.of(jax.devices()), get_config(name, {"train.batch_size": 8} | more)
    system = System.of(config, BACKENDS["cpu"], minutes=1)
    loaders = [Loader.of(stream.store, devices, streamed=False) for stream in system.streams]
    calls = training_calls(
        system.streams, loaders, [[0]], system.train_config, devices, first=0, most=2
    )
    _, (call,) = next(calls)
    train_state = run_state.first_state(system.task, system.train_config, system.scaler).train_state
    for platform, kind in [("tpu", "tpu"), ("cuda", "gpu")]:
        task = system.task_with(dataclasses.replace(BACKENDS[kind], compiler_options=()))
        task.init(0)
        step = make_train_step(task, system.train_config, system.streams, loaders, devices)
        traced = step.trace(train_state, call, [loader.resident for loader in loaders])
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "mhlo.num_partitions = 8" in text
        assert "callback" not in text
        products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
        assert products
        rounded = [p for p in products if "bf16>," not in p and "HIGHEST" not in p]
        assert bool(rounded) == (config.train.optimiser == "muon_adam")  # whose own may round
