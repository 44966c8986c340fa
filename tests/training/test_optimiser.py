import jax
import numpy as np
import pytest

import seldjax
from seldjax.runs import state as run_state
from seldjax.runs.workspace import find_dataset
from seldjax.training.config import TrainConfig
from seldjax.training.optimiser import make_optimiser
from tests.support import tiny

RATE = 0.01
MATRICES = {  # each kernel's shape, and that of the matrices that it holds
    "body.conv.kernel": ((3, 3, 4, 8), (1, 36, 8)),
    "body.linear.kernel": ((6, 20), (1, 6, 20)),
    "body.gru.kernel": ((2, 5, 15), (2, 5, 15)),
}
OTHERS = {"head.kernel": (20, 6), "body.gru.bias": (2, 1, 15), "body.filter.kernel": (7,)}


@pytest.fixture(scope="module")
def first_step():
    """Random gradients, and the changes that Muon makes for them."""
    rng = np.random.default_rng(0)
    shapes = {name: shape for name, (shape, _) in MATRICES.items()} | OTHERS
    gradients = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    optimiser = make_optimiser(TrainConfig(optimiser="muon_adam", options={}), RATE)
    changes, _ = jax.jit(optimiser.update)(gradients, optimiser.init(gradients), gradients)
    return gradients, jax.device_get(changes)


@pytest.mark.parametrize("name", MATRICES)
def test_muon_steps_equally_along_a_gradients_singular_vectors(name, first_step):
    shape = MATRICES[name][1]
    gradient, change = (each[name].reshape(shape) for each in first_step)
    left, _, right = np.linalg.svd(gradient, full_matrices=False)
    along = -left.mT @ change @ right.mT / (RATE * 0.2 * max(shape) ** 0.5)
    sizes = np.diagonal(along, axis1=1, axis2=2)
    np.testing.assert_allclose(along, sizes[..., None] * np.eye(min(shape[1:])), atol=0.01)
    assert 0.65 < sizes.min() <= sizes.max() < 1.25  # what five Newton-Schulz steps reach


@pytest.mark.parametrize("name", OTHERS)
def test_muon_leaves_the_head_and_the_vectors_to_adam(name, first_step):
    gradient, change = (each[name] for each in first_step)
    steps = -change / np.sign(gradient)  # Adam's first is of one size for every weight
    np.testing.assert_allclose(steps, steps.mean(), rtol=1e-4)
    assert RATE <= steps.mean() < 1.5 * RATE


@pytest.mark.slow
def test_muons_resumed_replica_ends_as_a_single_run_left_alone(datasets, tmp_path):
    def weights(folder, more):
        muon = {"train.optimiser": "muon_adam", "train.schedule": "plateau", "train.warmup": 0.0}
        run = seldjax.train(tiny("seld", datasets["seld"], muon | more), tmp_path / folder)
        state = run_state.last_train_state(run, find_dataset(run.config))
        return np.concatenate([x[-1].ravel() for x in state.weights.params.values()])

    swept = {"sweep.learning_rate": (1e-3, 3e-3)}
    halfway = weights("two", swept | {"train.steps": 2})
    resumed, alone = weights("two", swept), weights("one", {"seed": 1, "train.learning_rate": 3e-3})
    assert np.linalg.norm(resumed - alone) < 0.01 * np.linalg.norm(resumed - halfway)
