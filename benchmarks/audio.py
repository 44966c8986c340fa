"""The rows that start from audio: features, and the waveform augmentation."""

import functools
from collections.abc import Callable, Mapping

import jax
import numpy as np

from benchmarks import machine, with_librosa
from benchmarks.rows import Options, Row
from benchmarks.timing import Side, in_turn, repeating
from seldjax.augment.clips import augment_waveforms
from seldjax.augment.spec import AugmentSpec
from seldjax.configs import get_config
from seldjax.configs.fields import build
from seldjax.features.extract import compute, extract_blocks
from seldjax.features.spec import FeatureSpec
from seldjax.features.spectral import apply_floor
from seldjax.formats.audio import Samples
from seldjax.ops.backend import default_backend
from seldjax.threads import CORES, in_threads

CHANNEL_LEVELS = {"mono": [1], "mic": [1] * 4, "foa": [1] + [3**-0.5] * 3}  # a diffuse field's
WEAK_CLIPS = 6  # in a batch of the SED paper


def spec_of(task: str, *layouts: str) -> FeatureSpec:
    return build(FeatureSpec, get_config(task).features, layouts=layouts)


def noise(spec: FeatureSpec, seconds: float, seed: int = 0) -> dict[str, np.ndarray]:
    """Each layout's int16 (samples, channels)."""
    rng, samples = np.random.default_rng(seed), round(seconds * spec.sample_rate)
    levels = {layout: 3000 * np.array(CHANNEL_LEVELS[layout]) for layout in spec.layouts}
    return {
        layout: (rng.standard_normal((samples, len(level))) * level).astype(np.int16)
        for layout, level in levels.items()
    }


def extract(audio: Mapping[str, np.ndarray], spec: FeatureSpec) -> list[np.ndarray]:
    sources = {layout: Samples(values, spec.sample_rate) for layout, values in audio.items()}
    return list(extract_blocks(sources, spec, default_backend()))


def check_features(baseline: Callable, audio: Mapping[str, np.ndarray], spec: FeatureSpec) -> None:
    ours = apply_floor(np.concatenate(extract(audio, spec), dtype="f4")[:, : spec.mels], spec)
    theirs, is_mel = baseline(audio, spec), spec.maps_of("mel")
    for maps, tolerance in [(is_mel, 0.01), (~is_mel, 1e-3)]:  # and ours are rounded to float16
        np.testing.assert_allclose(ours[..., maps], theirs[..., maps], rtol=1e-3, atol=tolerance)


def _features(baseline: Callable, spec: FeatureSpec, seconds: int, options: Options) -> Row:
    distinct = [noise(spec, seconds, seed) for seed in range(4)]
    recordings = distinct * (min(CORES, 16) * 60 // seconds)

    def extract_all() -> None:
        for _ in in_threads(functools.partial(extract, spec=spec), recordings):
            pass

    ours = Side.warmed(lambda: repeating(extract_all), len(recordings))
    peak = machine.peak_bytes()
    theirs = Side.warmed(lambda: repeating(lambda: baseline(distinct[0], spec)))
    check_features(baseline, distinct[0], spec)
    times = in_turn(ours, {"librosa": theirs}, options.repeats)
    times["real_time"] = seconds / times["seconds"]
    shapes = {name: jax.ShapeDtypeStruct(x.shape, np.float32) for name, x in distinct[0].items()}
    traced = jax.make_jaxpr(functools.partial(compute, spec=spec))(shapes)
    note = (
        f"One {seconds} s recording ({'+'.join(spec.layouts)}) of {len(recordings)}, from host to "
        f"host: {times['real_time']:,.0f}x real time. Ours works in threads, librosa in turn."
    )
    return machine.on_device(times, peak=peak, needed=machine.operations(traced), notes=[note])


def seld_features(options: Options) -> Row:
    return _features(with_librosa.seld_features, spec_of("seld", "foa", "mic"), 60, options)


def sed_features(options: Options) -> Row:
    return _features(with_librosa.sed_features, spec_of("sed", "mono"), 10, options)


def sed_augment(options: Options) -> Row:
    spec, settings = spec_of("sed", "mono"), build(AugmentSpec, get_config("sed").augment)
    clips = noise(spec, 10 * WEAK_CLIPS)["mono"].reshape(WEAK_CLIPS, -1) / np.float32(32768)
    change = functools.partial(
        augment_waveforms,
        settings=settings,
        backend=default_backend(),
        most_semitones=settings.semitones,
    )
    jitted, key, resident = default_backend().jit(change), jax.random.key(0), jax.device_put(clips)
    ours = Side.warmed(lambda: repeating(lambda: jitted(key, resident), jax.block_until_ready))
    peak = machine.peak_bytes()

    def change_with_librosa() -> None:
        # Its time depends on the settings, so they are spread evenly over their ranges.
        for clip, share in zip(clips, (np.arange(WEAK_CLIPS) + 0.5) / WEAK_CLIPS, strict=True):
            with_librosa.change_waveform(
                clip,
                spec.sample_rate,
                rate=settings.slowest + share * (settings.fastest - settings.slowest),
                semitones=(2 * share - 1) * settings.semitones,
                shift=(2 * share - 1) * settings.time_shift,
            )

    theirs = Side.warmed(lambda: repeating(change_with_librosa))
    return machine.on_device(
        in_turn(ours, {"librosa": theirs}, options.repeats),
        peak=peak,
        needed=machine.operations(jax.make_jaxpr(change)(key, resident)),
        notes=[f"Stretch, pitch shift and roll of {WEAK_CLIPS} clips of 10 s."],
    )
