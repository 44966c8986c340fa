import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from benchmarks.systems import System
from seldjax.configs import get_config, sed, seld
from seldjax.datasets.dataset import Recording
from seldjax.events import Frames, Spans
from seldjax.features.scaler import Scaler
from seldjax.models.network import Weights
from seldjax.ops.backend import Backend
from seldjax.runs.state import train_config_of
from seldjax.tasks import TASKS
from seldjax.training import selection
from seldjax.training.config import TrainConfig
from seldjax.training.state import DIVERGED, STOPPED, TRAINING, initial_state
from seldjax.training.step import update
from seldjax.training.task import LossOutput
from tests.support import assert_the_same, first_steps, in_float32, slow, tiny, trainer_of

RECIPE = TrainConfig(steps=100, epoch_steps=10, learning_rate=0.1)
WEIGHTS = Weights(
    {"a.kernel": np.float32([1, -2]), "a.bias": np.float32([3])}, {"m": np.float32(0)}
)
OUTCOME = LossOutput({"loss": jnp.float32(1)}, {"m": jnp.float32(6)})


def state_of(train_config):
    return initial_state(WEIGHTS, Scaler(np.zeros(1), np.ones(1)), 0, {}, train_config)


def test_the_update_is_optaxs_clipped_adamw():
    train_config = dataclasses.replace(RECIPE, weight_decay=0.1, clip_norm=1.0)
    mask = {"a.kernel": True, "a.bias": False}
    oracle = optax.chain(
        optax.clip_by_global_norm(1), optax.adamw(0.1, weight_decay=0.1, mask=mask)
    )
    train_state, params, state = (
        state_of(train_config).train_state,
        WEIGHTS.params,
        oracle.init(WEIGHTS.params),
    )
    for scale in (5.0, 0.1, -1.0):
        gradients = optax.tree.scale(scale, WEIGHTS.params)
        train_state, _ = update(train_state, gradients, OUTCOME, train_config, Backend())
        changes, state = oracle.update(gradients, state, params)
        params = optax.apply_updates(params, changes)
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, rtol=1e-5), train_state.weights.params, params
    )


def test_the_moving_average_by_hand():
    # Adam moves the bias from 3 by the rate each step. The decay is 1/2, 2/3, then its limit 0.7.
    train_config = dataclasses.replace(RECIPE, learning_rate=1.0, ema_decay=0.7)
    train_state, found = state_of(train_config).train_state, []
    for _ in range(3):
        train_state, _ = update(
            train_state, optax.tree.ones_like(WEIGHTS.params), OUTCOME, train_config, Backend()
        )
        found.append((train_state.ema.params["a.bias"][0], train_state.ema.stats["m"]))
    np.testing.assert_allclose(found, [(2.5, 3), (2, 4), (1.4, 4.6)], atol=1e-4)


def test_a_step_that_is_not_finite_freezes_the_replica_for_good():
    train_config = dataclasses.replace(RECIPE, ema_decay=0.9)
    train_state = before = state_of(train_config).train_state
    for scale in (np.nan, 1.0):
        gradients = optax.tree.scale(scale, WEIGHTS.params)
        train_state, _ = update(train_state, gradients, OUTCOME, train_config, Backend())
    jax.tree.map(
        np.testing.assert_array_equal, train_state, before._replace(step=2, status=DIVERGED)
    )


def test_the_ramp_and_the_cosine():
    ramp = dataclasses.replace(RECIPE, schedule="ramp", warmup=0.2)
    expected = 0.1 * np.exp([-5 * 0.95**2, -5 * 0.25, 0, 0])
    np.testing.assert_allclose(ramp.rate(jnp.array([0, 9, 19, 99])), expected, rtol=1e-5)
    cosine = dataclasses.replace(RECIPE, schedule="cosine")
    np.testing.assert_allclose(cosine.rate(jnp.array([0, 50, 100])), [0.1, 0.05, 0], atol=1e-7)


def test_the_plateau_rule_and_the_early_stop():
    train_config = dataclasses.replace(RECIPE, plateau_epochs=2, plateau_factor=0.5, stop_epochs=4)
    state, scales, statuses = state_of(train_config), [], []
    for epoch, score in enumerate([1, 0, 2, 1, 1, 1, 1], 1):
        candidate = optax.tree.full_like(WEIGHTS, epoch)
        chosen = state.selection._replace(candidates=(candidate,), candidate_step=epoch)
        state = selection.review(
            state._replace(selection=chosen), jnp.float32([score]), train_config
        )
        scales.append(float(state.train_state.rate_scale))
        statuses.append(int(state.train_state.status))
    assert scales == [1, 1, 1, 1, 0.5, 0.5, 0.25]
    assert statuses == [TRAINING] * 6 + [STOPPED]
    assert state.selection.best_step == state.selection.best.stats["m"] == 3


def test_no_gradient_reaches_the_teacher():
    system = System.of(tiny("sed"), in_float32(), minutes=1)
    task, batch = system.task, system.random_batch(4)

    def consistency(student, teacher):
        return task.loss(jax.random.key(0), student, teacher, batch, 1.0, {}).terms["consistency"]

    student, teacher = jax.jit(jax.grad(consistency, (0, 1)))(task.init(0), task.init(1))
    assert optax.tree.norm(student) > 0
    assert optax.tree.norm(teacher) == 0


@pytest.mark.parametrize("task", ["seld", slow("sed")])
def test_a_replica_is_the_same_as_a_single_run_of_its_seed_and_settings(task):
    swept = {"sweep.learning_rate": (1e-3, 3e-3), "sweep.bin_mask": (0, 4), "augment.bin_masks": 2}
    alone = {"seed": 1, "train.learning_rate": 3e-3, "augment.bin_mask": 4, "augment.bin_masks": 2}
    with jax.default_matmul_precision("highest"):
        expected = first_steps(trainer_of(tiny(task, more=alone)))
        for stacked in (True, False):
            both = first_steps(
                trainer_of(tiny(task, more=swept), in_float32(stack_replicas=stacked))
            )
            assert_the_same([x[1:] for x in both], expected)
            assert abs(both[1][0] - both[1][1]).max() > 1e-3


def test_a_streamed_store_gives_the_steps_of_a_resident_one():
    config = tiny("seld", more={"augment.speed": 0.2, "augment.mix": 0.5, "data.prefer_foa": False})
    assert_the_same(*(first_steps(trainer_of(config, streamed=s)) for s in (True, False)))


@pytest.mark.slow
def test_several_steps_in_a_call_are_the_single_steps():
    config = tiny("sed", more={"train.steps": 700, "train.epoch_steps": 10})  # logs every 7

    def losses(steps_per_call):
        trainer, found = trainer_of(config, in_float32(steps_per_call=steps_per_call)), {}
        for (measured,) in trainer.steps():
            found[trainer.step] = float(measured["loss"][0])
            if trainer.step == 14:
                assert trainer.state().train_state.step == 14
                return found
        return None

    with jax.default_matmul_precision("highest"):
        several, single = losses(4), losses(1)
    assert several == pytest.approx({step: single[step] for step in (4, 7, 10, 14)}, abs=1e-4)


def test_steps_neither_fetch_nor_compile():
    steps, compiled = trainer_of(tiny("seld")).steps(), []

    def listen(event, duration, **_):
        compiled.extend([event] * ("compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    with jax.transfer_guard("disallow"), jax.transfer_guard_device_to_host("disallow_explicit"):
        measurements = list(steps)
    jax.monitoring.unregister_event_duration_listener(listen)
    assert (len(measurements), compiled) == (6, [])


def test_seds_three_loss_terms_by_hand(monkeypatch):
    task = System.of(tiny("sed", more={"loss.weak_weight": 0.5}), in_float32(), minutes=1).task
    # A strong, a weak and an unlabeled row, of two frames and one class: (frame, clip) each.
    student = [[(0.8, 0.7), (0.4, 0.7)], [(0.5, 0.25), (0.1, 0.25)], [(0.9, 0.9), (0.9, 0.9)]]
    teacher = np.array(student)
    teacher[2, 0] = 0.6, 0.5
    batch = {
        "inputs": jnp.array(student)[:, :, None, None],
        "teacher": jnp.array(teacher)[:, :, None, None],
        "labels": jnp.array([[1.0, 0], [1, 1], [0, 0]])[..., None],
        "strong": jnp.array([True, False, False]),
        "weak": jnp.array([False, True, False]),
    }
    monkeypatch.setattr(type(task), "forward", lambda self, weights, x, key, swept: (x, {}))
    terms = task.loss(jax.random.key(0), WEIGHTS, WEIGHTS, batch, 0.1, {}).terms
    expected = {
        "strong": -(np.log(0.8) + np.log(0.6)) / 2,
        "weak": 0.5 * -np.log(0.25),
        "consistency": 2 * 0.1 * (0.3**2 + 0.4**2) / 6,
    }
    assert {name: float(term) for name, term in terms.items()} == pytest.approx(expected, rel=1e-4)


def steps_in_an_epoch(name, recordings, layouts):
    config = get_config(name)
    task = TASKS[config.task].of(
        config, classes="ab", layouts=layouts, metric="", backend=Backend()
    )
    streams = task.streams(recordings, lambda kind, _: task.column(kind, []))
    return train_config_of(config, streams).epoch_steps


@pytest.mark.parametrize("variant", seld.VARIANTS)
def test_each_seld_variants_steps_in_an_epoch_of_tau_nigens(variant):
    # 8 passes over 400 scenes of ten 6 s windows, in batches of 256.
    expected = {"demo": 250, "small": 1000, "medium": 2000, "best": 2000}.get(variant, 125)
    scenes = [Recording("", {}, 60, frames=Frames.of())] * 400
    assert steps_in_an_epoch(f"seld:{variant}", scenes, ["foa", "mic"]) == expected


@pytest.mark.parametrize("variant", sed.VARIANTS)
def test_each_sed_variants_steps_in_an_epoch_of_desed(variant):
    # The 1,578 weak clips run out first, at 6 of a batch's 24 rows.
    expected = {"demo": 150, "small": 500, "medium": 3000, "best": 3000}.get(variant, 263)
    kinds = [({"spans": Spans.of()}, 2584), ({"tags": (0,)}, 1578), ({}, 14_412)]
    clips = [Recording("", {}, 10, **labels) for labels, count in kinds for _ in range(count)]
    assert steps_in_an_epoch(f"sed:{variant}", clips, ["mono"]) == expected
