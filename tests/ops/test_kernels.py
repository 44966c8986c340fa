"""Each kernel against the plain form. A GPU runs them, and other devices interpret them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from seldjax.ops import attention, conv_pool, convolution, pooling, recurrence
from seldjax.ops.backend import KERNELS, Backend


def pooled(size, rectify):
    def function(x, bias, backend):
        sign = jnp.where(jnp.arange(len(bias)) % 3, 1.0, -1.0)
        return pooling.extremes_and_moments(x, bias, sign, size, backend, rectify=rectify)

    return function


def convolved(size, rectify):
    def function(x, kernel, bias, backend):
        sign = jnp.where(jnp.arange(len(bias)) % 3, 1.0, -1.0)
        return conv_pool.extremes_and_moments(x, kernel, bias, sign, size, backend, rectify=rectify)

    return function


def gru(inputs, kernel, bias, backend):
    return recurrence.gru(inputs, kernel / 8, bias, backend)


CASES = {
    "conv_pool": (convolved((5, 4), True), [(2, 20, 64, 17), (3, 3, 17, 64), (64,)]),
    "conv_pool of odd sizes": (convolved((2, 3), False), [(3, 22, 21, 1), (3, 3, 1, 64), (64,)]),
    "pooling": (pooled((5, 4), True), [(3, 30, 16, 64), (64,)]),
    "pooling of odd sizes": (pooled((1, 3), False), [(2, 7, 9, 8), (8,)]),
    "attention": (attention.attend, [(3, 60, 3 * 128), (120, 128), (2, 2, 64)]),
    "attention of a whole tile": (attention.attend, [(2, 64, 3 * 48), (128, 48), (2, 3, 16)]),
    "attention of few frames": (attention.attend, [(2, 5, 3 * 32), (10, 32), (2, 1, 32)]),
    "depthwise": (convolution.depthwise, [(3, 60, 1, 128), (31, 1, 128)]),
    "depthwise of a long kernel": (convolution.depthwise, [(2, 9, 1, 24), (35, 1, 24)]),
    "gru": (gru, [(9, 2, 19, 3 * 32), (2, 32, 3 * 32), (2, 1, 3 * 32)]),
}


@pytest.mark.parametrize("replicas", [(), (2,)], ids=["one", "stacked"])
@pytest.mark.parametrize("name", CASES)
def test_a_kernel_and_its_gradients_are_the_plain_form(name, replicas):
    function, shapes = CASES[name]
    rng = np.random.default_rng(0)
    arguments = [rng.standard_normal((*replicas, *shape), np.float32) for shape in shapes]

    def results(backend):
        def both(*arguments):
            outputs, back = jax.vjp(lambda *x: function(*x, backend), *arguments)
            return jax.tree.leaves((outputs, back(jax.tree.map(jnp.cos, outputs))))

        with jax.default_matmul_precision("highest"):
            traced = jax.jit(jax.vmap(both) if replicas else both).trace(*arguments)
            assert ("pallas_call" in str(traced.jaxpr)) == bool(backend.kernels)
            return traced.lower().compile()(*arguments)

    fast = Backend(hoist_recurrence=True, kernels=KERNELS)
    for found, expected in zip(results(fast), results(Backend()), strict=True):
        assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)
