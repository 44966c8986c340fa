"""The GRU's two loops as Pallas kernels: one launch each, where a scan takes several a frame.

A program owns one direction of a few rows, and keeps the weights on the chip for all frames.
Arrays are as in `recurrence`, with the three gates on an axis of their own.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

ROWS = 16  # the fewest that the matrix units take
WIDTHS = (16, 32, 64, 128)  # powers of two whose weights fit on the chip
GATES = range(3)


def _dot(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return jnp.dot(x.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)


def _states_kernel(gate: Callable, inputs: Any, kernel: Any, bias: Any, states: Any) -> None:
    frames = states.shape[0]
    kernels, biases = [kernel[:, g, :] for g in GATES], [bias[:, g, :] for g in GATES]

    def load(t: Any) -> list[jax.Array]:
        return [inputs[t, :, g, :] for g in GATES]

    def step(t: Any, carried: tuple) -> tuple:
        state, frame = carried
        ahead = load(jnp.minimum(t + 1, frames - 1))  # arrives while this frame is worked on
        hidden = [_dot(state, k) + b for k, b in zip(kernels, biases, strict=True)]
        states[t] = state = gate([x.astype(jnp.float32) for x in frame], hidden, state)
        return state, ahead

    lax.fori_loop(0, frames, step, (jnp.zeros(states.shape[1:]), load(0)))


def _cotangents_kernel(d_states: Any, direct: Any, slopes: Any, kernel: Any, totals: Any) -> None:
    last = totals.shape[0] - 1
    kernels = [kernel[:, g, :] for g in GATES]

    def load(t: Any) -> list[jax.Array]:
        return [d_states[t], direct[t], *(slopes[t, :, g, :] for g in GATES)]

    def step(done: Any, carried: tuple) -> tuple:
        later, (d_state, through, *gates) = carried
        ahead = load(jnp.maximum(last - done - 1, 0))
        totals[last - done] = total = later + d_state
        parts = (_dot(total * slope, k) for slope, k in zip(gates, kernels, strict=True))
        return sum(parts, total * through), ahead

    lax.fori_loop(0, last + 1, step, (jnp.zeros(totals.shape[1:]), load(last)))


def _launch(
    body: Callable, sequences: list[jax.Array], weights: list[jax.Array], interpret: bool
) -> jax.Array:
    frames, directions, batch = sequences[0].shape[:3]
    width, spare = weights[0].shape[-1], -batch % ROWS
    sequences = [
        jnp.pad(x, [(0, spare * (axis == 2)) for axis in range(x.ndim)]) for x in sequences
    ]
    result = jax.ShapeDtypeStruct((frames, directions, batch + spare, width), jnp.float32)

    def some_rows(x: Any) -> pl.BlockSpec:
        rest = x.shape[3:]
        return pl.BlockSpec((frames, None, ROWS, *rest), lambda d, r: (0, d, r, *[0] * len(rest)))

    own_direction = [pl.BlockSpec((None, *w.shape[1:]), lambda d, r: (d, 0, 0, 0)) for w in weights]
    return pl.pallas_call(
        body,
        result,
        grid=(directions, (batch + spare) // ROWS),
        in_specs=[*map(some_rows, sequences), *own_direction],
        out_specs=some_rows(result),
        compiler_params=triton.CompilerParams(num_warps=8, num_stages=1),
        interpret=interpret,
    )(*sequences, *weights)[:, :, :batch]


def _by_gate(x: jax.Array) -> jax.Array:
    return x.reshape(*x.shape[:-1], 3, -1)


def states(
    gate: Callable, inputs: jax.Array, kernel: jax.Array, bias: jax.Array, *, interpret: bool
) -> jax.Array:
    body = functools.partial(_states_kernel, gate)
    return _launch(body, [_by_gate(inputs)], [_by_gate(kernel), _by_gate(bias)], interpret)


def cotangents(
    d_states: jax.Array, direct: jax.Array, slopes: jax.Array, kernel: jax.Array, *, interpret: bool
) -> jax.Array:
    sequences = [d_states, direct, _by_gate(slopes)]
    return _launch(_cotangents_kernel, sequences, [_by_gate(kernel).swapaxes(1, 3)], interpret)
