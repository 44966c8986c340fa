import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from seldjax.ops import framing


@pytest.mark.parametrize("form", [framing._gathered_frames, framing._shifted_frames])
@pytest.mark.parametrize(("samples", "size", "hop"), [(50, 16, 7), (48, 16, 8), (41, 4, 9)])
def test_each_devices_frames_are_numpys(form, samples, size, hop):
    rng = np.random.default_rng(0)
    audio, window = rng.random((2, samples), np.float32), rng.random(size, np.float32)
    expected = sliding_window_view(audio, size, axis=-1)[:, ::hop] * window
    np.testing.assert_array_equal(form(audio, window, hop, expected.shape[1]), expected)
