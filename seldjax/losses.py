"""Losses. SELD's outputs and labels are (batch, frames, tracks, classes, values)."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from seldjax.parts import Registry
from seldjax.settings import AMOUNT, OPTIONS, SWITCH, TEXT, setting

__all__ = ["accdoa", "consistency", "cross_entropy", "masked_mean", "two_branch"]


@dataclasses.dataclass(frozen=True)
class LossSpec:
    """The settings of the loss: `config.loss`."""

    function: str | None = setting(
        None, TEXT, "A registered loss. By default that of SELD's head, or SED's `cross_entropy`"
    )
    options: dict[str, Any] = setting({}, OPTIONS, "The options of your own loss")
    masked: bool = setting(
        False, SWITCH, "`two_branch` ignores the directions of inactive classes", task="seld"
    )
    direction_weight: float = setting(
        1000.0, AMOUNT, "The weight of `two_branch`'s direction error", task="seld", sweep=True
    )
    weak_weight: float = setting(
        1.0,
        AMOUNT,
        "The weight of weak clips' loss, beside the strong loss",
        task="sed",
        sweep=True,
    )
    consistency_weight: float = setting(
        2.0,
        AMOUNT,
        "The weight of the mean teacher's loss. At 0, no teacher runs",
        task="sed",
        sweep=True,
    )
    window_weight: float = setting(
        0.0,
        AMOUNT,
        "The weight of the weak loss on strong rows, each window being a clip",
        task="sed",
        sweep=True,
    )


def _is_active(labels: jax.Array) -> jax.Array:
    return jnp.any(labels != 0, axis=-1)


def accdoa(outputs: jax.Array, labels: jax.Array) -> jax.Array:
    """Returns the mean squared error, under the best assignment of sources to tracks.

    A class's sources fill the first tracks of `labels`. Each must be given to some output track,
    and spare tracks repeat one (ADPIT, Shimada et al. 2022). One track is plain ACCDOA.
    """
    chex.assert_equal_shape([outputs, labels])
    tracks = outputs.shape[2]
    errors = jnp.mean((outputs[:, :, :, None] - labels[:, :, None]) ** 2, axis=-1)
    sources = jnp.maximum(_is_active(labels).sum(axis=2), 1)
    candidates = [
        jnp.where(
            sources == len(set(given)),
            sum(errors[:, :, *pair] for pair in enumerate(given)),
            np.inf,
        )
        for given in itertools.product(range(tracks), repeat=tracks)
        if len(set(given)) == max(given) + 1
    ]
    # By index, as the gradient of `min` is NaN if XLA recomputes the errors with other rounding.
    each = jnp.stack(candidates, axis=-1)
    is_best = jax.nn.one_hot(each.argmin(axis=-1), len(candidates), dtype=bool)
    return jnp.where(is_best, each, 0).sum(axis=-1).mean() / tracks


def masked_mean(values: jax.Array, mask: ArrayLike) -> jax.Array:
    """Returns the mean of `values` where `mask` holds, and 0 if it holds nowhere."""
    mask = jnp.broadcast_to(mask, values.shape)
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


def two_branch(
    outputs: jax.Array, labels: jax.Array, *, masked: bool = False
) -> tuple[jax.Array, ...]:
    """Returns the activity's cross-entropy, and the direction's squared error.

    `outputs` holds x, y, z and the activity's logit, and `labels` a unit vector or zeros.
    An inactive class's direction is zero, or with `masked` is not judged.
    """
    chex.assert_shape(outputs, (*labels.shape[:-1], 4))
    active, logits = _is_active(labels), outputs[..., 3]
    activity = jnp.mean(jax.nn.softplus(logits) - active * logits)
    return activity, masked_mean((outputs[..., :3] - labels) ** 2, active[..., None] | (not masked))


def cross_entropy(probabilities: jax.Array, targets: jax.Array) -> jax.Array:
    """Returns -(t log p + (1 - t) log(1 - p)) for each probability p and its target t.

    It stays finite, with a gradient, at probabilities of 0 and 1.
    """
    present, absent = jnp.log(probabilities + 1e-7), jnp.log(jax.nn.relu(1 - probabilities) + 1e-7)
    return -(targets * present + (1 - targets) * absent)


def consistency(student: jax.Array, teacher: jax.Array) -> jax.Array:
    """Returns the mean teacher's loss, a mean squared difference (Tarvainen and Valpola 2017).

    Both arrays are (..., 2): a frame's probability and its clip's, whose errors add.
    """
    return jnp.mean(((student - teacher) ** 2).sum(axis=-1))


def _two_branch_terms(outputs: jax.Array, labels: jax.Array, loss_spec: LossSpec) -> dict:
    activity, error = two_branch(outputs, labels, masked=loss_spec.masked)
    return {"activity": activity, "direction": loss_spec.direction_weight * error}


LOSSES = Registry("loss", "outputs, labels")
LOSSES.add_own("accdoa", accdoa)
LOSSES.add_own("two_branch", _two_branch_terms)
LOSSES.add_own("cross_entropy", cross_entropy)


def register_loss(name: str, function: Callable, *, version: str | None = None) -> None:
    """Makes a loss available as `loss.function`. `options` is `loss.options`.

    In SELD, `function(outputs, labels, **options)` gets two (batch, frames, tracks, classes,
    values) arrays. It returns a scalar, or a dict of scalars that are logged by name and added.

    In SED it takes the place of `cross_entropy`, for frames and for clips. It gets probabilities
    and targets of one shape, and returns a loss for each, of which the labelled ones are averaged.

    A run knows the loss by a hash of its source, or by `version` if you give one.
    """
    LOSSES.add(name, function, version)
