"""The optimiser: a registered optax transformation, between clipping and weight decay."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from optax.contrib import MuonDimensionNumbers

from seldjax.errors import require
from seldjax.parts import Part, Registry
from seldjax.settings import is_on
from seldjax.training.config import TrainConfig


def _matrix_axes(path: tuple, x: jax.Array) -> MuonDimensionNumbers | None:
    """The input and output axes of a kernel in a network's body. Other axes count matrices."""
    name = path[0].key
    if not (name.startswith("body.") and name.endswith("kernel") and x.ndim > 1):
        return None
    return MuonDimensionNumbers((0, 1, 2) if x.ndim == 4 else -2, -1)


def muon_adam(
    learning_rate: Any, momentum: float = 0.95, b1: float = 0.9, b2: float = 0.999
) -> optax.GradientTransformation:
    """Returns Muon (Jordan et al. 2024) for the body's kernels, and Adam for all else.

    Muon steps along the orthogonal matrix nearest to a kernel's momentum. The step is scaled to the
    size that Adam's usually has (Liu et al. 2025), so one rate suits both.
    """
    return optax.contrib.muon(
        learning_rate,
        beta=momentum,
        adam_b1=b1,
        adam_b2=b2,
        muon_weight_dimension_numbers=functools.partial(jax.tree.map_with_path, _matrix_axes),
        consistent_rms=0.2,
    )


OPTIMISERS = Registry("optimiser", "learning_rate")
OPTIMISERS.add_own("adam", optax.adam)
OPTIMISERS.add_own("muon_adam", muon_adam)


def register_optimiser(name: str, factory: Callable, *, version: str | None = None) -> None:
    """Makes an optimiser available as `train.optimiser`. `options` is `train.options`.

    `factory(learning_rate, **options)` returns an optax transformation, so `optax.lion` is one. It
    gets each step's rate as a traced scalar. `train.clip_norm` and `weight_decay` still apply.

    A run knows the optimiser by a hash of its source, or by `version` if you give one.
    """
    OPTIMISERS.add(name, factory, version)


def chosen_optimiser(train_config: TrainConfig) -> Part:
    """Returns the registered optimiser that the settings name."""
    return OPTIMISERS.choose(train_config.optimiser, train_config.options, "train.optimiser")


def make_optimiser(train_config: TrainConfig, rate: Any) -> optax.GradientTransformation:
    """Returns the whole transformation at one learning rate. Its state suits any other rate."""
    part, limit, decay = (
        chosen_optimiser(train_config),
        train_config.clip_norm,
        train_config.weight_decay,
    )
    core = part(rate)
    require(
        isinstance(core, optax.GradientTransformation),
        f"{part} returned a {type(core).__name__}, but must return an optax transformation.",
    )
    clip = optax.clip_by_global_norm(jnp.where(limit > 0, limit, jnp.inf))

    def is_decayed(params: dict[str, Any]) -> dict[str, bool]:
        return {name: is_on(decay) and name.endswith("kernel") for name in params}

    return optax.chain(
        clip if is_on(limit) else optax.identity(),
        core,
        optax.add_decayed_weights(-rate * decay, is_decayed),
    )
