import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from seldjax.ops import fft


@pytest.mark.parametrize("form", [fft._gathered_frames, fft._shifted_frames])
@pytest.mark.parametrize(("samples", "size", "hop"), [(50, 16, 7), (48, 16, 8), (41, 4, 9)])
def test_each_devices_frames_are_numpys(form, samples, size, hop):
    rng = np.random.default_rng(0)
    audio, window = rng.random((2, samples), np.float32), rng.random(size, np.float32)
    expected = sliding_window_view(audio, size, axis=-1)[:, ::hop] * window
    np.testing.assert_array_equal(form(audio, window, hop, expected.shape[1]), expected)


@pytest.mark.parametrize("rows", [1, 24, 29])
def test_an_fft_in_pieces_is_numpys(rows, monkeypatch):
    monkeypatch.setattr(fft, "_CAN_DEADLOCK", True)
    x = np.random.default_rng(0).standard_normal((2, rows, 1024), np.float32)
    np.testing.assert_allclose(fft.rfft(x), np.fft.rfft(x), atol=1e-4)
    np.testing.assert_allclose(fft.irfft(np.fft.rfft(x), 1024), x, atol=1e-5)
