"""One step: crop, augment, forward, backward, Adam and the moving average, in one program."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax

from seldjax.data.store import Stream
from seldjax.models.network import Weights
from seldjax.settings import is_on, with_swept
from seldjax.training.feed import Arrays, Feed
from seldjax.training.mesh import Devices
from seldjax.training.recipe import Recipe
from seldjax.training.state import DIVERGED, TRAINING, Learner, over_replicas
from seldjax.training.task import Batch, Outcome, Task


def _descend(
    learner: Learner, gradients: dict, norm: jax.Array, rate: jax.Array, recipe: Recipe
) -> tuple[dict, Any]:
    """AdamW, which decays matrices and kernels alone."""
    if is_on(recipe.clip_norm):
        share = jnp.where(recipe.clip_norm > 0, jnp.minimum(recipe.clip_norm / norm, 1), 1)
        gradients = optax.tree.scale(share, gradients)
    params = learner.weights.params
    updates, adam = optax.scale_by_adam().update(gradients, learner.adam)
    if is_on(recipe.weight_decay):
        updates |= {
            n: u + recipe.weight_decay * params[n] for n, u in updates.items() if "kernel" in n
        }
    return optax.tree.add_scale(params, -rate, updates), adam


def _average(learner: Learner, weights: Weights, outcome: Outcome, decay: float) -> Weights | None:
    """The moving average. Until it has seen enough steps, it is their plain mean."""
    if learner.ema is None:
        return None
    ema = optax.incremental_update(
        weights, learner.ema, jnp.maximum(1 / (learner.step + 2), 1 - decay)
    )
    return ema if outcome.ema_stats is None else ema._replace(stats=outcome.ema_stats)


def learn(
    learner: Learner, batch: Batch, key: jax.Array, task: Task, recipe: Recipe
) -> tuple[Learner, dict[str, jax.Array]]:
    """One replica's update from a prepared batch, and what to log of it."""
    recipe = with_swept(recipe, learner.swept)

    def loss(params: dict) -> tuple[jax.Array, Outcome]:
        weights, ramp = learner.weights._replace(params=params), recipe.ramp(learner.step)
        outcome = task.loss(key, weights, learner.ema, batch, ramp, learner.swept)
        return sum(outcome.terms.values()), outcome  # type: ignore[return-value]

    (total, outcome), gradients = jax.value_and_grad(loss, has_aux=True)(learner.weights.params)
    norm, rate = optax.tree.norm(gradients), recipe.rate(learner.step) * learner.rate_scale
    params, adam = _descend(learner, gradients, norm, rate, recipe)
    weights = Weights(params, outcome.stats)
    diverged = (learner.status == TRAINING) & ~jnp.isfinite(total + norm)
    status = jnp.where(diverged, DIVERGED, learner.status)
    weights, ema, adam = jax.tree.map(
        functools.partial(jnp.where, status == TRAINING),
        (weights, _average(learner, weights, outcome, recipe.ema_decay), adam),
        (learner.weights, learner.ema, learner.adam),
    )
    terms = outcome.terms if len(outcome.terms) > 1 else {}
    return (
        learner._replace(step=learner.step + 1, status=status, weights=weights, ema=ema, adam=adam),
        {"loss": total, **terms, "gradient_norm": norm, "learning_rate": rate, "status": status},
    )


def make_step(
    task: Task, recipe: Recipe, streams: Sequence[Stream], feeds: Sequence[Feed], devices: Devices
) -> Any:
    """The jitted `step(learners, requests, residents)`. It donates the learners."""

    def one(replica: tuple[Learner, list[Arrays]], residents: list[Arrays]) -> tuple:
        learner, requests = replica
        keys = jax.random.split(jax.random.fold_in(jax.random.key(learner.seed), learner.step))
        rows = {
            stream.name: {k: x[: stream.rows] for k, x in feed.rows(resident, request).items()}
            for stream, feed, resident, request in zip(
                streams, feeds, residents, requests, strict=True
            )
        }
        batch = task.prepare(keys[0], rows, learner.scaler, learner.swept)
        batch = jax.lax.with_sharding_constraint(batch, devices.sharding("data"))
        return learn(learner, batch, keys[1], task, recipe)

    def step(learners: Learner, requests: list[Arrays], residents: list[Arrays]) -> tuple:
        return over_replicas(one, spmd_axis_name="replica")((learners, requests), residents)

    shardings = (devices.sharding("replica"), devices.sharding())
    return task.backend.jit(step, donate_argnums=0, out_shardings=shardings)
