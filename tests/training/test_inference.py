import jax
import numpy as np
import pytest

from benchmarks.systems import System
from seldjax.data.store import Column
from seldjax.ops.backend import Backend
from seldjax.training.inference import Models, Predictor, stitch
from seldjax.training.loader import Loader
from seldjax.training.mesh import Devices
from seldjax.training.state import stack
from tests.support import tiny

BATCH, VIEWS = 8, 16


@pytest.fixture(scope="module")
def network():
    config = tiny("seld", more={"predict.swaps": True})
    backend = Backend(predict_seconds=BATCH * config.train.window / 10)
    task, _, _, scaler = System.of(config, backend, minutes=1)
    return Predictor(task, Devices.of(jax.devices()[:1])), stack([Models(task.init(0), scaler)])


@pytest.mark.parametrize(("windows", "calls"), [(1, 2), (3, 8), (5, 16), (8, 16), (10, 16 + 4)])
def test_spare_rows_take_other_views_and_the_mean_is_that_of_all(windows, calls, network):
    predictor, models = network
    task, frame = predictor.task, predictor.task.features.silence()
    x = np.random.default_rng(0).standard_normal((windows, task.window, *frame.shape))
    x, lengths = x.astype(frame.dtype), np.full(windows, task.window)
    store = task.store_of(lengths, {"features": Column(lambda i, a, b: x[i, a:b], frame, 1)})
    loader = Loader.of(store, predictor.devices, streamed=True)
    batches = list(predictor.dispatch([models], loader, views=VIEWS))
    assert sum(len(batch.outputs) for batch in batches) == calls
    for window, found in zip(x, stitch(batches, lengths, task), strict=True):
        copies = np.stack([window] * VIEWS)
        each = predictor.forward(models, copies, np.arange(VIEWS, dtype=np.int32))
        assert each.std(axis=1).mean() > 0.01
        np.testing.assert_allclose(found, each.mean(axis=1), atol=1e-5)
