"""Registered features: they run on the host, and are stored beside the log-mels at their rate."""

import dataclasses
import functools
import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from seldjax.errors import require
from seldjax.features import pretrained
from seldjax.features.spec import PART_OF, Added, FeatureSpec
from seldjax.parts import Part, Registry

CHUNK_SECONDS, CONTEXT_SECONDS = 28.0, 1.0  # a function gets a chunk, with context on both sides
FEATURES = Registry("feature", "audio, spec")
FEATURES.add_own("pretrained", pretrained.pretrained, pretrained.weights_id, directional=False)


def register_feature(
    name: str, function: Callable, *, directional: bool = True, version: str | None = None
) -> None:
    """Makes a feature available in `features.parts`.

    `function(audio, spec, **options)` gets up to 30 s of float32 (samples, channels) at
    `spec.sample_rate`, as a NumPy array. It returns spectrograms, as (frames, spec.mels) or
    (frames, spec.mels, maps), or else vectors, as (frames, values). The frames may have any rate,
    and must be spread evenly over the audio. Values are stored as float16, then standardised.

    Channel swaps would mislabel a `directional` feature, so SELD then uses none. The cache and a
    run know the feature by a hash of its source, or by `version` if you give one.
    """
    require(name not in PART_OF.values(), f"register_feature: {name!r} is one of ours. Rename it.")
    FEATURES.add(name, function, version, directional=directional)


def chosen_features(spec: FeatureSpec) -> list[Part]:
    """Returns the registered features of `spec.parts`, besides those that are always stored."""
    names = [name for name in spec.parts if name not in PART_OF.values()]
    return FEATURES.choose_each(names, spec.options, "features")


def with_added(spec: FeatureSpec) -> FeatureSpec:
    """Returns `spec` with the shapes of its registered features, found by running them on noise."""
    found = []
    for part in chosen_features(spec):
        identity = json.dumps([*part.record()[1:3], part.options], sort_keys=True)
        probed = _probe(Added(identity, "map", (), 0, part), spec)
        found.append(dataclasses.replace(probed, part=part))
    require(
        "salsa_lite" not in spec.parts or ("phase" in spec.kinds and spec.array.aperture > 0),
        "features.parts has salsa_lite, which needs an array's spaced microphones. Use spatial.",
    )
    spec = dataclasses.replace(spec, added=tuple(sorted(found, key=lambda feature: feature.kind)))
    require(bool(spec.seen), "features.parts leaves the network nothing to see. Add log_mel.")
    return spec


@functools.cache
def _probe(feature: Added, spec: FeatureSpec) -> Added:
    channels = spec.kinds_of(spec.layouts[0]).count("mel")
    shape = (5 * max(spec.sample_rate // 2, spec.fft_size), channels)
    noise = np.random.default_rng(0).standard_normal(shape, np.float32) / 10
    frames = _call(feature.part, noise[: len(noise) // 2], spec, None)
    feature.part.check_shape(
        "its result",
        frames,
        ("frames", "values") if frames.ndim < 3 else ("frames", spec.mels, "maps"),
    )
    _call(feature.part, noise, spec, frames.shape[1:])  # which shows a transposed result
    return dataclasses.replace(
        feature,
        kind="map" if frames.shape[1] == spec.mels else "vector",
        shape=frames.shape[1:],
        maps=-(-math.prod(frames.shape[1:]) // spec.mels),
    )


def _call(part: Part, audio: np.ndarray, spec: FeatureSpec, shape: tuple | None) -> np.ndarray:
    frames = np.asarray(part(audio.copy(), spec), np.float32)
    if shape is not None:
        part.check_shape("with time first, its result", frames, ("frames", *shape))
    require(
        frames.size > 0 and bool((abs(frames) < np.finfo(np.float16).max).all()),
        f"{part} returned nothing, or values that are not finite in float16. Add a floor before "
        "any logarithm or division, and keep values under 65,000.",
    )
    return frames


def at_frame_rate(frames: np.ndarray, count: float) -> np.ndarray:
    """Resamples frames that are spread evenly over `count` feature frames, by mean or repetition.

    Frames that are as many already, give or take an STFT's last one, stay as they are.
    """
    step = 1 if abs(len(frames) - math.ceil(count)) <= 1 else len(frames) / count
    edges = (np.arange(math.ceil(count) + 1) * step + min(step, 1) / 2).astype(int)
    first = np.minimum(edges[:-1], len(frames) - 1)
    end = np.clip(edges[1:], first + 1, len(frames))
    sums = np.cumulative_sum(frames, axis=0, dtype=float, include_initial=True)
    return ((sums[end] - sums[first]).T / (end - first)).T


def _as_maps(audio: np.ndarray, spec: FeatureSpec) -> np.ndarray:
    """All added features of one stretch of audio, as (frames, stored bins, maps)."""
    if short := max(spec.fft_size - len(audio), 0):  # which no STFT would take
        audio = np.pad(audio, [(0, short), (0, 0)])
    maps = []
    for feature in spec.added:
        frames = _call(feature.part, audio, spec, feature.shape)
        flat = at_frame_rate(frames, len(audio) / spec.frame_samples)
        flat = flat.reshape(len(flat), -1)
        flat = np.pad(flat, [(0, 0), (0, feature.maps * spec.mels - flat.shape[1])])
        maps.append(flat.reshape(len(flat), spec.mels, feature.maps))
    return np.pad(np.concatenate(maps, axis=2), [(0, 0), (0, spec.stored_bins - spec.mels), (0, 0)])


def added_frames(blocks: Iterable[np.ndarray], spec: FeatureSpec) -> Iterator[np.ndarray]:
    """Gives a recording's added (stored bins, maps) frame by frame, from blocks of its audio."""
    size, context = (
        max(int(seconds * spec.sample_rate / spec.frame_samples), 1) * spec.frame_samples
        for seconds in (CHUNK_SECONDS, CONTEXT_SECONDS)
    )
    held: list[np.ndarray] = []
    before = 0  # samples of context at the start of what is held
    for block in itertools.chain(blocks, [None]):
        held += [] if block is None else [block]
        while (waiting := sum(map(len, held)) - before) >= (1 if block is None else size + context):
            audio = held[0] if len(held) == 1 else np.concatenate(held)
            maps = _as_maps(audio[: before + size + context], spec)
            first = before // spec.frame_samples
            yield from maps[first : first + math.ceil(min(size, waiting) / spec.frame_samples)]
            held, before = [audio[before + size - context :]], context
