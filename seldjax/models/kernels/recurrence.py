"""The recurrence of a GRU, with PyTorch's equations, for both directions at once.

`inputs` is (time, directions, batch, 3 x width): the input's share of the reset, update and new
gates, already projected. `kernel` is (directions, width, 3 x width) and `bias` is
(directions, 1, 3 x width). The result is every state, (time, directions, batch, width).
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from seldjax.backend import Backend


def _sigmoid(x: jax.Array) -> jax.Array:
    return jnp.tanh(x * 0.5) * 0.5 + 0.5


def gate(inputs: Sequence[jax.Array], hidden: Sequence[jax.Array], state: jax.Array) -> jax.Array:
    """The next state, from the input's and the state's shares of the three gates."""
    reset = _sigmoid(inputs[0] + hidden[0])
    update = _sigmoid(inputs[1] + hidden[1])
    new = jnp.tanh(inputs[2] + reset * hidden[2])
    return new + update * (state - new)


def _thirds(x: jax.Array) -> list[jax.Array]:
    return jnp.split(x.astype(jnp.float32), 3, axis=-1)


def _project(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return jnp.einsum(
        "...dbi,dio->...dbo", x.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32
    )


def _scan_states(inputs: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    def step(state: jax.Array, frame: jax.Array) -> tuple[jax.Array, jax.Array]:
        state = gate(_thirds(frame), _thirds(_project(state, kernel) + bias), state)
        return state, state

    return lax.scan(step, jnp.zeros((*inputs.shape[1:3], kernel.shape[1])), inputs)[1]


def _scan_cotangents(
    d_states: jax.Array, direct: jax.Array, slopes: jax.Array, kernel: jax.Array
) -> jax.Array:
    """Each state's whole cotangent: a linear recurrence, backwards in time."""
    transposed = kernel.swapaxes(1, 2)

    def step(carried: jax.Array, frame: tuple) -> tuple[jax.Array, jax.Array]:
        d_state, direct, slopes = frame
        total = carried + d_state
        return total * direct + _project(jnp.tile(total, 3) * slopes, transposed), total

    start = jnp.zeros_like(d_states[0])
    return lax.scan(step, start, (d_states, direct, slopes), reverse=True)[1]


@functools.partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def _hoisted(inputs, kernel, bias, states_of, cotangents_of):  # type: ignore[no-untyped-def]
    """Keeps only what is sequential in the loops; the rest is done for all frames at once."""
    return states_of(inputs, kernel, bias)


def _forward(inputs, kernel, bias, states_of, cotangents_of):  # type: ignore[no-untyped-def]
    states = states_of(inputs, kernel, bias)
    return states, (inputs, kernel, bias, states)


def _backward(states_of, cotangents_of, saved, d_states):  # type: ignore[no-untyped-def]
    inputs, kernel, bias, states = saved
    previous = jnp.concatenate([jnp.zeros_like(states[:1]), states[:-1]])
    hidden = _project(previous, kernel) + bias
    _, back_through_gate = jax.vjp(
        lambda x, h, state: gate(_thirds(x), _thirds(h), state), inputs, hidden, previous
    )
    _, slopes, direct = back_through_gate(jnp.ones_like(states))  # the gate is elementwise
    d_inputs, d_hidden, _ = back_through_gate(cotangents_of(d_states, direct, slopes, kernel))
    operands = (x.astype(kernel.dtype) for x in (previous, d_hidden))
    return d_inputs, jnp.einsum("tdbi,tdbo->dio", *operands), d_hidden.sum(axis=(0, 2))[:, None]


_hoisted.defvjp(_forward, _backward)


def gru(inputs: jax.Array, kernel: jax.Array, bias: jax.Array, backend: Backend) -> jax.Array:
    kernel = kernel.astype(backend.dtype)
    if backend.recurrence == "plain":
        return _scan_states(inputs, kernel, bias)
    if backend.recurrence in ("kernel", "interpreted"):
        from seldjax.models.kernels import recurrence_gpu as gpu

        if kernel.shape[1] in gpu.WIDTHS:
            interpret = backend.recurrence == "interpreted"
            states = functools.partial(gpu.states, gate, interpret=interpret)
            cotangents = functools.partial(gpu.cotangents, interpret=interpret)
            return _hoisted(inputs, kernel, bias, states, cotangents)
    return _hoisted(inputs, kernel, bias, _scan_states, _scan_cotangents)
