"""What follows from an array's positions, against the delays of plane waves."""

import re

import numpy as np
import pytest

from seldjax import doa, features
from seldjax.errors import UserError
from seldjax.formats.positions import read_array
from seldjax.geometry import to_cartesian, to_polar
from seldjax.microphones import AMBIX, PRESETS, STEREO, TETRAHEDRON, MicArray
from tests.support import plane_wave

IRREGULAR = MicArray.of(
    [[0, 0, 0], [0.07, 0.01, 0], [0.02, 0.06, 0], [-0.04, 0.03, 0], [0, -0.05, 0]]
)
ARRAYS = {
    "tetrahedron": (TETRAHEDRON, 8),
    "square": (PRESETS["respeaker-usb"], 8),
    "hexagon, to the millimetre": (MicArray.of(np.round(PRESETS["respeaker-6"].positions, 3)), 12),
    "irregular": (IRREGULAR, 1),
    "line": (MicArray.of([[1, 2, 1], [1.03, 2.04, 1], [1.06, 2.08, 1]]), 2),
    "uneven line": (MicArray.of([[0, 0, 0], [0, 0.02, 0], [0, 0.08, 0]]), 1),
    "upright square": (MicArray.of(np.roll(PRESETS["respeaker-4"].positions, 1, axis=1)), 8),
}
DIRECTIONS = to_cartesian(*np.random.default_rng(0).uniform([-180, -45], [180, 45], (24, 2)).T)


@pytest.mark.parametrize(("array", "swaps"), ARRAYS.values(), ids=ARRAYS)
def test_folds_and_swaps_keep_the_delays(array, swaps):
    folded = array.fold(DIRECTIONS)
    np.testing.assert_allclose(folded @ array.offsets.T, DIRECTIONS @ array.offsets.T, atol=1e-9)
    np.testing.assert_allclose(np.linalg.norm(folded, axis=1), 1)
    assert len(array.symmetries) == swaps
    np.testing.assert_allclose(array.symmetries[0], np.eye(3), atol=1e-9)
    for symmetry in array.symmetries:
        moved = folded @ symmetry.T
        swapped = folded @ array.offsets.T @ array.channel_swap(symmetry).T
        np.testing.assert_allclose(moved @ array.offsets.T, swapped, atol=1e-3)
        np.testing.assert_allclose(array.fold(moved), moved, atol=1e-6)


def test_a_flat_array_has_no_below_and_a_stereo_pair_no_behind():
    np.testing.assert_allclose(to_polar(IRREGULAR.fold(to_cartesian(-120, -30))), [-120, 30])
    np.testing.assert_allclose(to_polar(STEREO.fold(to_cartesian(-120, 0))), [-60, 0])
    np.testing.assert_allclose(to_polar(STEREO.fold(to_cartesian(90, 60))), [30, 0])
    assert (len(STEREO.symmetries), len(AMBIX.symmetries)) == (2, 16)


def test_a_table_text_and_a_name_state_arrays(tmp_path):
    (tmp_path / "a.csv").write_bytes(
        b"My array\r\nZ (m);X (m);Y (m)\r\n0;0,05;0\r\n\r\n0;-0,05;0\r\n"
    )
    array = read_array(str(tmp_path / "a.csv"))
    assert array.positions == ((0.05, 0, 0), (-0.05, 0, 0))
    assert read_array(str(array)) == array
    assert read_array("ReSpeaker-USB") is PRESETS["respeaker-usb"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n3.2,0,0\n0,3.2,0\n", "centimetres"),
        ("x,y,z\n0.1,0,0\n0,0.1,0\n0.1,0,0\n", "microphones 1 and 3 in one place"),
        ("x,y,z\n0.1,0,0\n", "two or more"),
        ("x,y\n0.1,0\n0,0.1\n", "not found: z"),
        ("channel,x,y,z\n2,0.1,0,0\n1,0,0.1,0\n", "order of the channels"),
    ],
)
def test_positions_that_no_array_has_are_refused(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UserError, match=f"a.csv.*{cause}"):
        read_array(str(tmp_path / "a.csv"))


@pytest.mark.parametrize("array", [TETRAHEDRON, IRREGULAR, MicArray.of(5 * IRREGULAR.offsets)])
def test_salsa_lite_and_gcc_phat_measure_the_path_differences(array):
    spec = features.FeatureSpec(("mic",), array=array)
    audio, metres = plane_wave(array, DIRECTIONS[0]), array.offsets @ DIRECTIONS[0]
    phases = np.median(features.salsa_lite(audio, spec), axis=0)
    np.testing.assert_allclose(phases[4:], np.tile(metres, (60, 1)), atol=0.015 * array.aperture)
    assert abs(features.salsa_lite(0 * audio, spec)).max() < 1e-6
    lags = (features.gcc_phat(audio, spec).mean(axis=0).argmax(axis=0) - 32) * spec.lag_step
    expected = [(metres[m] - metres[n]) / 343 * 24_000 for m, n in array.pairs]
    np.testing.assert_allclose(lags, expected, atol=0.6 * spec.lag_step)
    silent = features.gcc_phat(0 * audio, spec)[0]
    np.testing.assert_allclose(silent, spec.silence()[:, spec.maps_of("gcc")], atol=1e-3)


@pytest.mark.parametrize(
    ("array", "order", "axes", "cause"),
    [
        (IRREGULAR, [0, 1, 2, 3, 4], [1, 1, 1], ""),
        (IRREGULAR, [0, 1, 2, 3, 4], [1, 1, -1], ""),  # which it cannot hear
        (IRREGULAR, [0, 1, 2, 3, 4], [1, -1, 1], "clockwise"),
        (IRREGULAR, [3, 4, 0, 1, 2], [1, 1, 1], "in the order 3,4,5,1,2"),
        (PRESETS["respeaker-4"], [0, 3, 2, 1], [1, 1, 1], "clockwise.*Or else the channels"),
        (TETRAHEDRON, [1, 0, 2, 3], [1, 1, 1], "in the order 2,1,3,4"),
        (STEREO, [0, 1], [1, 1, 1], ""),
        (STEREO, [1, 0], [1, 1, 1], "in the order 2,1"),
    ],
)
def test_delays_show_wrong_axes_and_channels(array, order, axes, cause):
    cues = [doa.cues_of(plane_wave(array, u)[:, order], 24_000, array) for u in DIRECTIONS]
    degrees, mistake, _ = doa.fit(np.array(cues), DIRECTIONS * axes, array)
    assert re.search(cause, mistake) if cause else (degrees < 5 and not mistake)
