"""Replicas that do not fit, with a stand-in for a TPU's compiler. Nothing is compiled."""

import collections
import types

import jax
import numpy as np
import pytest

from seldjax import UserError
from seldjax.ops.backend import BACKENDS
from seldjax.training import trainer
from seldjax.training.mesh import Devices
from seldjax.training.state import TrainerState

Counters = collections.namedtuple("Counters", "step seed")
EXHAUSTED = "RESOURCE_EXHAUSTED: XLA:TPU compile permanent error. Ran out of memory in hbm.\nMore"


@pytest.fixture
def place(monkeypatch):
    """Makes a trainer of six replicas. Returns each group size tried, and the stores then held."""

    def place(most, error=EXHAUSTED):
        tried, stores = [], []

        def loader_of(store, devices, streamed):
            stores.append(devices.put(store))
            return types.SimpleNamespace(resident={"features": stores[-1]})

        def lower(train_state, *_):
            def compile_():
                tried.append((len(train_state.seed), sum(not x.is_deleted() for x in stores)))
                if len(train_state.seed) > most:
                    raise jax.errors.JaxRuntimeError(error)
                return types.SimpleNamespace(memory_analysis=lambda: None)

            return types.SimpleNamespace(compile=compile_)

        monkeypatch.setattr(trainer, "Loader", types.SimpleNamespace(of=loader_of))
        monkeypatch.setattr(trainer, "training_calls", lambda *_, **__: (x for x in [(1, [None])]))
        monkeypatch.setattr(
            trainer, "make_train_step", lambda *_: types.SimpleNamespace(lower=lower)
        )
        monkeypatch.setattr(Devices, "memory", None)
        state = TrainerState(Counters(np.zeros(6, int), np.arange(6)), np.zeros(6))
        task = types.SimpleNamespace(backend=BACKENDS["tpu"])
        stream = types.SimpleNamespace(rows=4, store=np.zeros(8))
        trainer.Trainer(task, None, [stream], state, Devices.of(jax.devices()[:1]))
        return tried

    return place


def test_groups_shrink_until_they_compile_and_the_store_is_held_once(place):
    assert place(most=2) == [(6, 1), (3, 1), (2, 1)]


def test_a_single_replica_that_does_not_fit_names_what_to_lower(place):
    with pytest.raises(UserError, match=r"(?s)memory in hbm.*train\.batch_size.*data\.stream"):
        place(most=0)


def test_other_failures_are_not_taken_for_a_lack_of_memory(place):
    with pytest.raises(jax.errors.JaxRuntimeError, match="INTERNAL"):
        place(most=2, error="INTERNAL: a bug")
