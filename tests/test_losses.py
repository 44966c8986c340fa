import jax
import jax.numpy as jnp
import numpy as np
import pytest

from seldjax import losses

A, B, C = np.eye(3)
NONE = np.zeros(3)


def tracks(*vectors):
    return jnp.array(np.array(vectors))[None, None, :, None]


@pytest.mark.parametrize(
    ("outputs", "labels", "expected"),
    [
        ([A / 2], [A], 0.25 / 3),
        ([A, A, A], [NONE] * 3, 3 / 9),
        ([A, A, NONE], [A, NONE, NONE], 1 / 9),
        ([B, A, B], [A, B, NONE], 0),
        ([A, A, A], [A, B, NONE], 2 / 9),  # each source must be on some track
        ([C, A, B], [A, B, C], 0),
        ([A, A, B], [A, B, C], 2 / 9),
    ],
)
def test_accdoa_and_adpit_by_hand(outputs, labels, expected):
    assert losses.accdoa(tracks(*outputs), tracks(*labels)) == pytest.approx(expected, abs=1e-7)


def test_the_mask_follows_its_class():
    labels = jnp.array(np.array([A, NONE]))[None, None, None]
    outputs = jnp.array([[0.5, 0, 0, 0], [1, 1, 1, 0]])[None, None, None]
    assert losses.two_branch(outputs, labels, masked=True) == pytest.approx((np.log(2), 0.25 / 3))
    assert losses.two_branch(outputs, labels, masked=False)[1] == pytest.approx(3.25 / 6)


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: losses.accdoa(x, jnp.zeros_like(x)),
        lambda x: sum(losses.two_branch(x, jnp.zeros_like(x[..., :3]), masked=True)),
        lambda x: (losses.cross_entropy(x, x + 1) + losses.cross_entropy(x + 1, x)).sum(),
    ],
)
def test_silence_and_certainty_give_finite_gradients(loss):
    value, gradient = jax.value_and_grad(loss)(jnp.zeros((2, 2, 3, 2, 4)))
    assert np.isfinite(value)
    assert np.isfinite(gradient).all()
