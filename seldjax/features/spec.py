"""The settings of the features, `config.features`, and the layout of their maps.

Features are (frames, bins, maps). The maps are, for each layout present and in this order:

- mono: one log-mel
- foa: log-mels of W, Y, Z, X, then the intensity vector's x, y, z
- mic: log-mels of the array's channels, then GCC-PHAT of their pairs, SALSA-Lite of each, or both

Then come the maps of any added features, and last those that hold their vectors, folded into bins.

GCC-PHAT's bins are lags from -mels/2 steps up. They are stored up to +mels/2, one bin more than a
network sees, so that a channel swap can reverse them exactly. The other maps have 0 there.
"""

import dataclasses
import functools
import itertools
from typing import Any, Literal

import numpy as np

from seldjax import limits, microphones
from seldjax.formats.audio import Layout
from seldjax.geometry import SPEED_OF_SOUND
from seldjax.microphones import TETRAHEDRON, MicArray
from seldjax.parts import Part
from seldjax.settings import NAMES, OPTIONS, SWITCH, between, count, one_of, setting

SILENCE_DB = -100.0
# The part that shows each of our own kinds of map to a network.
PART_OF = {"mel": "log_mel", "intensity": "spatial", "gcc": "spatial", "phase": "salsa_lite"}
_HERTZ = between(0, limits.MAX_SAMPLE_RATE // 2)


@dataclasses.dataclass(frozen=True)
class Added:
    """A registered feature that is stored beside the log-mels. Its repr names it in the cache."""

    identity: str  # its name, version and options
    kind: Literal["map", "vector"]
    shape: tuple[int, ...]  # of one frame, as its function gives it
    maps: int
    part: Part = dataclasses.field(compare=False, repr=False)


@dataclasses.dataclass(frozen=True)
class FeatureSpec:
    """How audio becomes features. The defaults are those of the DCASE 2021 SELD baseline."""

    layouts: tuple[Layout, ...] = ("foa",)
    sample_rate: int = setting(
        24_000,
        count(limits.MIN_SAMPLE_RATE, limits.MAX_SAMPLE_RATE),
        "Audio is resampled to this many hertz",
    )
    fft_size: int = setting(1024, one_of([2**n for n in range(6, 16)]), "The FFT's samples")
    window: str = setting(
        "hann", one_of(["hann", "hamming"]), "The first is periodic, and the second symmetric"
    )
    window_length: int = setting(960, count(16), "The STFT window's samples")
    hop: int = setting(480, count(16), "The samples between STFT frames")
    padding: Literal["constant", "reflect"] = setting(
        "constant", one_of(["constant", "reflect"]), "How a recording's ends are padded"
    )
    mels: int = setting(64, count(8, 1024), "The mel bands, and GCC-PHAT's lags")
    power: int = setting(
        2, one_of([1, 2]), "The mel bank weighs the magnitude (1) or the power (2)"
    )
    equal_area: bool = setting(True, SWITCH, "Mel bands have equal area, or else equal height")
    average: int = setting(
        1, count(1, 100), "The STFT frames averaged into each feature frame, before the logarithm"
    )
    min_hz: float = setting(0.0, _HERTZ, "Where the mel bands start")
    max_hz: float | None = setting(
        None, _HERTZ, "Where they end. By default at half the sample rate"
    )
    # These act on stored features, or reach the cache through `added`.
    normalise: bool = setting(
        False, SWITCH, "Takes each window's level out of its log-mels", compare=False
    )
    parts: tuple[str, ...] = setting(
        ("log_mel", "spatial"),
        NAMES,
        "The registered features that the network sees. `spatial` is the intensity vector or "
        "GCC-PHAT, `salsa_lite` is an array's phases, and `pretrained` is a frozen encoder",
        compare=False,
    )
    options: dict[str, Any] = setting(
        {}, OPTIONS, "The options of each, by its name", compare=False
    )
    added: tuple[Added, ...] = ()
    array: MicArray = TETRAHEDRON  # that of the "mic" layout
    array_kinds: tuple[str, ...] = dataclasses.field(init=False)  # its spatial maps that are stored

    def __post_init__(self) -> None:
        asked = tuple(kind for kind in ("gcc", "phase") if PART_OF[kind] in self.parts)
        object.__setattr__(self, "array_kinds", asked or ("gcc",))

    @property
    def microphones(self) -> dict[str, MicArray]:
        """What recorded each layout that has directions."""
        return microphones.by_layout(self.layouts, self.array)

    def kinds_of(self, layout: str) -> list[str]:
        """Lists the kind of each of one layout's maps."""
        if layout != "mic":
            return ["mel"] if layout == "mono" else ["mel"] * 4 + ["intensity"] * 3
        counts = {"mel": len(self.array), "gcc": len(self.array.pairs), "phase": len(self.array)}
        return [kind for kind in ("mel", *self.array_kinds) for _ in range(counts[kind])]

    def by_layout(self, features: Any) -> list[Any]:
        """Cuts (..., maps) into each layout's maps, and last any that are added."""
        ends = np.cumsum([len(self.kinds_of(layout)) for layout in self.layouts]).tolist()
        return [features[..., a:b] for a, b in itertools.pairwise([0, *ends, None])]

    @property
    def lag_step(self) -> float:
        """The samples between GCC-PHAT's lags. They reach a little past the array's longest delay.

        The challenge's array has whole samples, as the official features do.
        """
        longest = self.array.aperture / SPEED_OF_SOUND * self.sample_rate
        return 1.0 if self.array == TETRAHEDRON or not longest else 2.5 * longest / self.mels

    def lag_transform(self) -> np.ndarray:
        """Returns the inverse real FFT for lags 0 to mels/2 steps, as complex (FFT bins, lags).

        Steps longer than a sample leave out the frequencies that they would alias.
        """
        return _lag_transform(self.fft_size, self.mels // 2 + 1, self.lag_step)

    @property
    def top_hz(self) -> float:
        """Where the mel bands end."""
        return self.max_hz or self.sample_rate / 2

    @property
    def frame_samples(self) -> int:
        """The samples between feature frames."""
        return self.hop * self.average

    @property
    def kinds(self) -> list[str]:
        """The kind of each map: "mel", "intensity", "gcc", "phase", "map" or "vector"."""
        own = [kind for layout in self.layouts for kind in self.kinds_of(layout)]
        return own + [feature.kind for feature in self.added for _ in range(feature.maps)]

    @property
    def maps(self) -> int:
        """The number of maps that are stored."""
        return len(self.kinds)

    @property
    def own_maps(self) -> int:
        """The number of maps before those of added features."""
        return sum(len(self.kinds_of(layout)) for layout in self.layouts)

    @property
    def seen(self) -> tuple[int, ...]:
        """The indices of the maps that the network sees."""
        kinds = enumerate(self.kinds)
        return tuple(i for i, kind in kinds if kind not in PART_OF or PART_OF[kind] in self.parts)

    @property
    def stored_bins(self) -> int:
        """The bins of a stored frame, which has one more for GCC-PHAT."""
        return self.mels + ("gcc" in self.kinds)

    def maps_of(self, *kinds: str) -> np.ndarray:
        """Returns which maps are of these kinds, as a boolean mask."""
        return np.isin(self.kinds, kinds)

    def silence(self) -> np.ndarray:
        """Returns one stored frame of digital silence, as float16 (stored bins, maps)."""
        frame = np.zeros((self.stored_bins, self.maps), np.float16)
        frame[: self.mels, self.maps_of("mel")] = SILENCE_DB
        if (is_gcc := self.maps_of("gcc")).any():  # silence has phase 0, so it peaks at lag 0
            later = self.lag_transform().real.sum(axis=0).round(9) + 0.0
            frame[:, is_gcc] = np.r_[later[:0:-1], later][:, None]
        return frame


@functools.cache  # silence needs it for each recording, and for each hop of a stream
def _lag_transform(fft_size: int, lags: int, step: float) -> np.ndarray:
    bins = np.arange(fft_size // 2 + 1)
    weights = np.r_[1, np.full(len(bins) - 2, 2), 1] * (bins * step <= bins[-1])
    turns = np.outer(bins, np.arange(lags) * step) / fft_size
    return np.exp(2j * np.pi * turns) * weights[:, None] / weights.sum()
