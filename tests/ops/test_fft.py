import numpy as np
import pytest

from seldjax.ops import fft


@pytest.mark.parametrize("rows", [1, 24, 29])
def test_an_fft_in_pieces_is_numpys(rows, monkeypatch):
    monkeypatch.setattr(fft, "_CAN_DEADLOCK", True)
    x = np.random.default_rng(0).standard_normal((2, rows, 1024), np.float32)
    np.testing.assert_allclose(fft.rfft(x), np.fft.rfft(x), atol=1e-4)
    np.testing.assert_allclose(fft.irfft(np.fft.rfft(x), 1024), x, atol=1e-5)
