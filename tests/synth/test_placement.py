import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seldjax.synth import procedural
from seldjax.synth.banks import Sound
from seldjax.synth.placement import place

RATE = 1_000


class Blocks:
    """Flat sounds of random length, some of which have no natural edge."""

    sample_rate = RATE

    def __init__(self, classes, edge_share):
        self.classes, self.edge_share = "abcdef"[:classes], edge_share

    def sound(self, rng, label):
        return Sound(np.ones(rng.integers(5, 3 * RATE)), *(rng.random(2) >= self.edge_share))


def overlapping(events):
    return [(a, b) for a, b in itertools.combinations(events, 2) if b.start < a.end]


@settings(derandomize=True, database=None, max_examples=150, deadline=None)
@given(
    st.integers(0, 999),
    st.integers(1, 6),
    st.integers(1, 4),
    st.integers(RATE, 20 * RATE),
    st.sampled_from([0, 1, 100]),
    st.sampled_from([0, 0.3, 1]),
)
def test_events_fit_and_keep_their_limits(seed, classes, polyphony, length, gap, edge_share):
    rng, bank = np.random.default_rng(seed), Blocks(classes, edge_share)
    events = place(rng, bank, length, polyphony=polyphony, gap_seconds=gap)
    sounding = np.zeros(length)
    for event in events:
        assert 0 <= event.start < event.end <= length
        sounding[event.start : event.end] += 1
    assert 1 <= sounding.max() <= polyphony
    assert all(a.label != b.label and a.track != b.track for a, b in overlapping(events))


def test_same_class_share_is_kept():
    rng, bank = np.random.default_rng(0), Blocks(6, 0)
    events = place(rng, bank, 600 * RATE, polyphony=2, gap_seconds=0.5, same_class_share=0.4)
    share = np.mean([a.label == b.label for a, b in overlapping(events)])
    assert share == pytest.approx(0.4, abs=0.07)


def test_built_in_classes_vary_but_are_told_apart_by_their_spectra():
    rng, edges = np.random.default_rng(0), np.geomspace(50, 12_000, 25)

    def spectrum(name):
        sound = procedural.make(rng, name, 24_000)
        power = np.abs(np.fft.rfft(sound[:9_600])) ** 2
        bands = np.histogram(np.arange(4_801) * 2.5, edges, weights=power / power.sum())[0]
        return np.log10(bands + 1e-4)

    spectra = np.array([spectrum(name) for name in procedural.CLASSES for _ in range(30)])
    distances = np.linalg.norm(spectra[:, None] - spectra, axis=-1) + 99 * np.eye(len(spectra))
    assert distances.min() > 0
    assert np.mean(distances.argmin(axis=1) // 30 == np.arange(len(spectra)) // 30) > 0.97
