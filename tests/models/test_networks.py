import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy
from flax import nnx
from jax.flatten_util import ravel_pytree

from seldjax import get_config
from seldjax.configs.fields import build
from seldjax.features import FeatureSpec
from seldjax.models import heads, network
from seldjax.models.blocks import BLOCKS
from seldjax.models.layers import Dropout, use_backend
from seldjax.models.network import apply, weights_of
from seldjax.models.spec import ModelSpec
from seldjax.ops import attention
from seldjax.ops.backend import Backend
from seldjax.ops.convolution import conv2d
from seldjax.ops.recurrence import gru
from tests.support import in_float32, slow

SPEC = ModelSpec(
    channels=(4, 8),
    time_pools=(2, 1),
    bin_pools=(2, 2),
    kernels=(3, 5),
    width=16,
    layers=1,
    attention_heads=2,
    conv_kernel=5,
    expansion=2,
    dropout=0.0,
)
KEY = jax.random.key(0)
NETWORKS = [
    ("cnn", "conformer", "accdoa"),
    ("seldnet", "gru_product", "accdoa"),
    ("resnet", "conformer", "two_branch"),
    ("seresnet", "conformer", "accdoa"),
    ("xception", "conformer", "accdoa"),
    ("glu", "gru", "attention"),
    ("residual", "gru", "linear_softmax"),
    ("dynamic", "gru", "attention"),
]


@pytest.fixture(autouse=True)
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def built(spec, features, classes):
    crnn = network.NETWORKS["crnn"]
    return network.build_network(crnn, spec, features, Backend(), classes=classes, window=6, seed=0)


def small(block, temporal, head, **changes):
    spec = dataclasses.replace(SPEC, block=block, temporal=temporal, head=head, **changes)
    features = FeatureSpec(
        ("mono",) if head in ("attention", "linear_softmax") else ("foa",), mels=8
    )
    return built(spec, features, 2), random(3, 12, 8, features.maps)


def size(name, layouts, classes):
    config = get_config(name)
    features = build(FeatureSpec, config.features, layouts=layouts)
    weights = weights_of(built(build(ModelSpec, config.model), features, classes))
    return {name: x.size for name, x in weights.params.items()}


def test_the_2020_baseline_has_its_published_size():
    assert sum(size("sed:baseline", ("mono",), 10).values()) == 1_112_420


def test_the_cnn_conformer_has_the_papers_size():
    # By arithmetic 12,669,732 without positions, of which 2 x 512 are biases that a norm removes.
    sizes = size("seld", ("foa", "mic"), 12)
    positions = sum(n for name, n in sizes.items() if "position" in name or "content" in name)
    assert sum(sizes.values()) - positions == 12_669_732 - 2 * 512


def test_every_block_is_tested():
    assert {block for block, _, _ in NETWORKS} == set(BLOCKS)


@pytest.mark.parametrize("parts", NETWORKS, ids="-".join)
def test_each_network_fits_one_batch(parts):
    network, x = small(*parts)
    weights, adam = weights_of(network), optax.adam(0.01)
    target = jnp.float32(random(3, 6, 1, 2, seed=1) > 0) * 0.8 + 0.1

    @jax.jit
    def step(params, state):
        def loss(params):
            outputs, _ = apply(network, weights._replace(params=params), x, KEY)
            return jnp.mean((outputs[..., 0] - target) ** 2)

        value, gradients = jax.value_and_grad(loss)(params)
        updates, state = adam.update(gradients, state)
        return optax.apply_updates(params, updates), state, value

    params, state = weights.params, adam.init(weights.params)
    for _ in range(150):
        params, state, value = step(params, state)
    assert value < 0.02 * target.var()


@pytest.mark.parametrize(
    "parts", [NETWORKS[0], NETWORKS[1], slow(NETWORKS[4]), slow(NETWORKS[6])], ids="-".join
)
def test_every_backends_forms_keep_the_mathematics(parts):
    network, x = small(*parts, dropout=0.1)
    weights = weights_of(network)
    # Some scales turn negative, so that pooling before the norm must take minima.
    params = {
        name: p + random(*p.shape) * name.endswith(("scale", "bias"))
        for name, p in weights.params.items()
    }

    def results(backend):
        use_backend(network, backend)

        def loss(params):
            own = weights._replace(params=params)
            outputs, stats = apply(network, own, x, KEY)
            predicted, _ = apply(network, own._replace(stats=stats), x)
            return jnp.sin(3 * outputs).sum(), (outputs, predicted, stats)

        found = backend.jit(jax.grad(loss, has_aux=True))(params)
        return [np.concatenate([np.ravel(x) for x in jax.tree.leaves(part)]) for part in found]

    plain = results(Backend())
    for name in ("cpu", "gpu", "tpu"):
        for fast, expected in zip(results(in_float32(name)), plain, strict=True):
            assert np.linalg.norm(fast - expected) < 1e-4 * np.linalg.norm(expected), name


@pytest.mark.parametrize("pool_first", [False, True])
@pytest.mark.parametrize("name", ["cnn", "resnet"])
def test_max_poolings_gradient_does_not_depend_on_how_xla_rounds(name, pool_first):
    block, x = BLOCKS[name](7, 8, (5, 4), nnx.Rngs(0)), random(2, 20, 16, 7)
    use_backend(block, Backend(pool_first=pool_first))
    weights = weights_of(block)

    def loss(params):
        return jnp.sum(apply(block, weights._replace(params=params), x, KEY)[0] ** 2)

    def gradient(level):
        # Unoptimised, some fusions join a product to its sum and others do not.
        options = {"xla_backend_optimization_level": level}
        params = {name: p + 0.1 for name, p in weights.params.items()}
        return ravel_pytree(jax.jit(jax.grad(loss), compiler_options=options)(params))[0]

    found, expected = gradient(0), gradient(1)
    assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


def test_minimal_filtering_is_the_plain_convolution():
    def results(backend):
        outputs, back = jax.vjp(
            lambda *x: conv2d(*x, backend), random(2, 12, 6, 4), random(5, 5, 4, 3)
        )
        return outputs, *back(random(*outputs.shape, seed=1))

    for fast, plain in zip(results(Backend(winograd_channels=4)), results(Backend()), strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-5 * abs(plain).max())


@pytest.mark.parametrize(
    ("bins", "size", "inputs", "folded"),
    [(128, 5, 1, (3, 8)), (64, 3, 16, (3, 64)), (64, 7, 32, (5, 64)), (4, 5, 8, (32,))],
)
def test_folded_bins_give_scipys_correlation(bins, size, inputs, folded):
    x, kernel = random(1, 6, bins, inputs), random(size, size, inputs, 2, seed=1)
    traced = jax.jit(lambda *both: conv2d(*both, Backend(fold_to_channels=64))).trace(x, kernel)
    (convolution,) = (e for e in traced.jaxpr.eqns if e.primitive.name.startswith("conv_"))
    assert convolution.invars[1].aval.shape[1:-1] == folded
    padded = np.pad(x[0], [(size // 2,) * 2, (size // 2,) * 2, (0, 0)])
    expected = np.dstack([scipy.signal.correlate(padded, kernel[..., i], "valid") for i in (0, 1)])
    np.testing.assert_allclose(traced.lower().compile()(x, kernel)[0], expected, atol=2e-4)


def test_the_gru_follows_pytorchs_equations():
    x, kernel, bias = random(5, 2, 3, 12), random(2, 4, 12, seed=1), random(2, 1, 12, seed=2)
    state, expected = np.zeros((2, 3, 4)), []
    for frame in x:
        (xr, xz, xn), (hr, hz, hn) = np.split(frame, 3, -1), np.split(state @ kernel + bias, 3, -1)
        reset, update = 1 / (1 + np.exp(-xr - hr)), 1 / (1 + np.exp(-xz - hz))
        state = (1 - update) * np.tanh(xn + reset * hn) + update * state
        expected.append(state)
    np.testing.assert_allclose(gru(x, jnp.asarray(kernel), bias, Backend()), expected, atol=1e-5)


def test_position_scores_land_on_their_distance():
    distances = jnp.broadcast_to(jnp.arange(4, -6, -1), (5, 10))
    np.testing.assert_array_equal(
        attention._by_key(distances), np.subtract.outer(range(5), range(5))
    )


def head_with_identity(kind):
    head = kind(2, 2, nnx.Rngs(0))
    weights = weights_of(head)
    eyes = {name: np.eye(2, dtype="f") for name in weights.params if name.endswith("kernel")}
    return lambda x: apply(head, weights._replace(params=weights.params | eyes), x)[0]


def test_attention_pooling_takes_its_softmax_over_classes():
    logits = jnp.log(jnp.array([[[3.0, 1.0], [1.0, 1.0]]]))
    clip = head_with_identity(heads.AttentionHead)(logits)[0, 0, 0, :, 1]
    np.testing.assert_allclose(clip, [(0.75 * 0.75 + 0.5 * 0.5) / 1.25, 0.5], atol=1e-6)


def test_linear_softmax_by_hand_and_with_nothing_present():
    head = head_with_identity(heads.LinearSoftmaxHead)
    logits = jnp.array([[[np.log(3), -200], [-np.log(3), -200]]])
    np.testing.assert_allclose(head(logits)[0, 0, 0, :, 1], [0.75**2 + 0.25**2, 0], atol=1e-6)
    assert np.isfinite(jax.grad(lambda x: head(x).sum())(logits)).all()


def test_dropout_keeps_the_mean_and_draws_each_mask_afresh():
    drop, ones = Dropout(0.25, nnx.Rngs(0)), jnp.ones(100_000)
    first, second = drop(ones), drop(ones)
    found = [np.mean(first), np.mean(first == 0), np.mean((first == 0) & (second == 0))]
    np.testing.assert_allclose(found, [1, 0.25, 0.25**2], atol=0.01)
    drop.eval()
    assert drop(ones) is ones


def test_a_stock_module_is_switched_seeded_and_left_unchanged():
    rngs = nnx.Rngs(0)
    stock = nnx.Sequential(nnx.BatchNorm(1, momentum=0.5, rngs=rngs), nnx.Dropout(0.5, rngs=rngs))
    weights, x = weights_of(stock), jnp.arange(1000.0)[:, None] % 2 * 4  # mean 2, variance 4
    first, stats = apply(stock, weights, x, KEY)
    assert stats == {"layers.0.mean": 1, "layers.0.var": 2.5}
    assert set(np.round(first, 3).ravel().tolist()) == {-2, 0, 2}
    assert (first == apply(stock, weights, x, KEY)[0]).all()
    assert np.mean(first != apply(stock, weights, x, jax.random.key(1))[0]) > 0.4
    np.testing.assert_allclose(apply(stock, weights, x)[0], x, atol=1e-4)
