"""A rectangular room around the array, and its early reflections by the image-source method."""

from typing import NamedTuple, Self

import numpy as np
import scipy  # whose modules load on first use

from seldjax import geometry
from seldjax.microphones import MicArray
from seldjax.synth import acoustics, signals
from seldjax.synth.acoustics import SAMPLE_RATE, Decay

_CLEARANCE = 0.3  # metres between a wall and any source
_DIRECTIVITY = 2  # a source sends this many times its mean power towards the array


class Shoebox(NamedTuple):
    """A room's size, and the array's place in it, in metres."""

    size: np.ndarray
    centre: np.ndarray

    @classmethod
    def around(cls, rng: np.random.Generator, reach: float) -> Self:
        """Draws a room for sources up to `reach` metres away, and 45 degrees above or below."""
        least = reach * np.array([1, 1, 0.5**0.5]) + _CLEARANCE
        before, after = least + rng.uniform(0, [2.5, 2.5, 0.5], (2, 3))
        return cls(before + after, before)

    def reflections(
        self, places: np.ndarray, order: int, decay: Decay, microphone: MicArray
    ) -> list[np.ndarray]:
        """Returns the (channels, samples) response to each source at (n, 3) metres from the array.

        A response has the reflections off up to `order` walls. Time and level count from the direct
        sound's, which it leaves out.
        """
        import pyroomacoustics  # only here, as it is slow to import

        room = pyroomacoustics.ShoeBox(self.size, fs=SAMPLE_RATE, max_order=order)
        room.add_microphone(self.centre)
        for place in places:
            room.add_source(self.centre + place)
        room.image_source_model()
        return [
            self._response(source.images.T - self.centre, source.orders, decay, microphone)
            for source in room.sources
        ]

    def _response(
        self, images: np.ndarray, orders: np.ndarray, decay: Decay, microphone: MicArray
    ) -> np.ndarray:
        metres = np.linalg.norm(images, axis=1)
        delays = np.rint((metres - metres.min()) / geometry.SPEED_OF_SOUND * SAMPLE_RATE).astype(
            int
        )
        taps = acoustics.impulse_responses(images / metres[:, None], microphone)
        width = taps.shape[-1]
        size = signals.fast_size(int(delays.max()) + 2 * width)
        by_order = np.zeros((orders.max() + 1, len(microphone), size), np.float32)
        for i, (order, delay) in enumerate(zip(orders, delays, strict=True)):
            by_order[order, :, delay : delay + width] += taps[:, i] * (metres.min() / metres[i])
        # Eyring's formula gives what a wall must keep of each frequency for the room's decay.
        volume, area = self.size.prod(), 2 * self.size @ np.roll(self.size, 1)
        kept = np.exp(-0.0805 * volume / area / decay.at(signals.frequencies(size, SAMPLE_RATE)))
        gains = kept ** np.arange(1, len(by_order))[:, None, None] / _DIRECTIVITY**0.5
        response = scipy.fft.irfft((scipy.fft.rfft(by_order[1:]) * gains).sum(axis=0))
        return response[:, width // 2 :].astype(np.float32)
