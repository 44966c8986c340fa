"""One spatial scene: events placed in a room, as microphones hear them, and their labels."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from seldjax import geometry
from seldjax.doa import MIXUPS
from seldjax.events import FRAME_SECONDS, Frames
from seldjax.formats.audio import FORMATS
from seldjax.microphones import MicArray
from seldjax.settings import FOLDER, NAMES, SHARE, SWITCH, Rule, count, interval, one_of, setting
from seldjax.synth import acoustics, banks, checks, signals
from seldjax.synth.acoustics import SAMPLE_RATE, Decay
from seldjax.synth.measured import MeasuredRoom
from seldjax.synth.placement import Placed, place
from seldjax.synth.shoebox import Shoebox

_DEGREES_PER_SECOND = (-40, -20, -10, 10, 20, 40)
_REFLECTION_DEGREES = 30  # a moving source's reflections are found this far apart
_UNLABELLED_METRES = (1.0, 2.0)
_LOUDEST_DBFS = -28  # the direct sound's RMS at the highest SNR, in every scene


@dataclasses.dataclass(frozen=True)
class SceneSettings:
    """The defaults are those of TAU-NIGENS 2021, where it states them. Pairs are ranges."""

    train_scenes: int = setting(400, checks.RECORDINGS, "The scenes of folds 1 to 4")
    val_scenes: int = setting(100, checks.RECORDINGS, "The scenes of fold 5")
    test_scenes: int = setting(100, checks.RECORDINGS, "The scenes of fold 6")
    seconds: float = setting(60.0, checks.LENGTH, "The length of a scene")
    format: str = setting("both", one_of(FORMATS), "The audio to write")
    polyphony: int = setting(3, checks.POLYPHONY, "The most events at once")
    gap_seconds: float = setting(3.0, checks.GAP, "The mean silence on each of `polyphony` tracks")
    moving_share: float = setting(
        0.5, SHARE, "The events that circle the array, at 10, 20 or 40 degrees a second"
    )
    same_class_share: float = setting(
        0.1,
        SHARE,
        "Of the events that begin while another sounds, those that take its class. They start at "
        "least 60 degrees of azimuth from it",
    )
    snr_db: tuple[float, float] = setting(
        (6.0, 30.0), checks.SNR, "An event's direct sound over the noise, by RMS"
    )
    reverb_seconds: tuple[float, float] = setting(
        (0.2, 0.6), interval(0, 10), "A scene's RT60. `0,0` is anechoic"
    )
    distance: bool = setting(
        False, SWITCH, "Adds a sixth label column, in centimetres. Distance then sets the level"
    )
    distance_metres: tuple[float, float] = setting(
        (1.0, 5.0),
        interval(0.2, 50),
        "The range of `distance`. Without that, sources are 1 to 2 m away",
    )
    reflections: int = setting(
        2, count(0, 6), "The most walls that an early reflection meets. 0 leaves the diffuse tail"
    )
    treble_decay: tuple[float, float] = setting(
        (0.4, 0.9), interval(0.1, 1), "The RT60 at 8 kHz, as a share of that up to 1 kHz"
    )
    interferers: tuple[str, ...] = setting(
        (), NAMES, "The bank's classes that sound as any other does, but get no labels"
    )
    responses: str | None = setting(
        None, FOLDER, "A folder of measured room responses, which replace the simulated rooms"
    )
    response_axes: str = setting(
        "x,y,z",
        Rule(lambda v: v in MIXUPS, "the three axes in any order and sign, such as y,-x,z"),
        "Which of the responses' own axes point ahead, to the left and up",
    )

    def __post_init__(self) -> None:
        checks.check(self, "train_scenes", "val_scenes", "test_scenes")


class Scene(NamedTuple):
    """One scene's audio, and its labels."""

    audio: dict[str, np.ndarray]  # by layout, (samples, channels)
    frames: Frames


class _Source(NamedTuple):
    """An event in space. It keeps its elevation and distance as it circles the array."""

    event: Placed
    first_azimuth: float
    speed: float  # degrees a second
    elevation: float
    metres: float
    gain: float  # the RMS of its direct sound, or of all that a measured response gives
    response: np.ndarray | None = None

    @property
    def sound(self) -> np.ndarray:
        return self.event.audio * self.gain

    def heard_by(self, microphone: MicArray) -> np.ndarray:
        """Through its measured response, or else its direct sound alone."""
        if self.response is not None:
            return acoustics.convolve(self.sound, self.response)
        starts = np.arange(self.event.start, self.event.end, acoustics.BLOCK)
        directions = self.direction(starts + acoustics.BLOCK // 2)
        return acoustics.plane_wave(self.sound, directions, microphone)

    def direction(self, samples: np.ndarray) -> np.ndarray:
        return geometry.to_cartesian(self.azimuth(samples), self.elevation)

    def azimuth(self, samples: np.ndarray | int) -> np.ndarray:
        turned = self.speed * (np.asarray(samples) - self.event.start) / SAMPLE_RATE
        return (self.first_azimuth + turned + 180) % 360 - 180


def make_scene(
    rng: np.random.Generator,
    bank: banks.Bank,
    settings: SceneSettings,
    microphones: Mapping[str, MicArray],
    rooms: Sequence[MeasuredRoom] = (),
) -> Scene:
    """Renders events of the bank over noise, in one of the measured `rooms` or a simulated one."""
    length = round(settings.seconds * SAMPLE_RATE)
    events = place(
        rng,
        bank,
        length,
        polyphony=settings.polyphony,
        gap_seconds=settings.gap_seconds,
        same_class_share=settings.same_class_share,
    )
    sources = _position(
        rng, events, settings, rooms[int(rng.integers(len(rooms)))] if rooms else None
    )
    seconds, room_seed = rng.uniform(*settings.reverb_seconds), rng.integers(2**63)
    decay = Decay(seconds, rng.uniform(*settings.treble_decay))
    box = Shoebox.around(rng, max(source.metres for source in sources))

    def render(microphone: MicArray) -> np.ndarray:
        rng = np.random.default_rng(room_seed)  # both formats hear one room and one noise
        mixture = acoustics.ambience(rng, length, microphone)
        mixture *= signals.amplitude(_LOUDEST_DBFS - settings.snr_db[1])
        for source in sources:
            _add(mixture, source.event.start, source.heard_by(microphone))
        if seconds and not rooms:
            at_one_metre = np.zeros((1, length), np.float32)
            for source in sources:
                _add(at_one_metre, source.event.start, source.sound[None] * source.metres)
            mixture += acoustics.reverberation(rng, at_one_metre[0], decay, microphone)
            if settings.reflections:
                _add_reflections(mixture, sources, box, settings.reflections, decay, microphone)
        return mixture

    audio = {layout: render(microphone) for layout, microphone in microphones.items()}
    if (gain := signals.headroom_gain(*audio.values())) < 1:
        audio = {layout: mixture * gain for layout, mixture in audio.items()}
    frames = Frames.concatenate([_label(source, settings.distance) for source in sources])
    frames = frames[np.lexsort((frames.track, frames.label, frames.frame))]
    return Scene({layout: mixture.T for layout, mixture in audio.items()}, frames)


def _position(
    rng: np.random.Generator,
    events: Sequence[Placed],
    settings: SceneSettings,
    room: MeasuredRoom | None,
) -> list[_Source]:
    sources: list[_Source] = []
    latest: dict[int, _Source] = {}  # by class, the source that ends last
    for event in events:
        azimuth = int(rng.integers(-180, 180))
        speed = rng.choice(_DEGREES_PER_SECOND) * (rng.random() < settings.moving_share)
        rival = latest.get(event.label)
        if rival and rival.event.end > event.start:  # two of a class start well apart
            azimuth = int(rival.azimuth(event.start) + rng.integers(60, 301))
        if settings.distance:
            metres = round(rng.uniform(*settings.distance_metres), 2)
            gain = settings.distance_metres[0] / metres
        else:
            metres = rng.uniform(*_UNLABELLED_METRES)
            gain = signals.amplitude(rng.uniform(*settings.snr_db) - settings.snr_db[1])
        gain *= signals.amplitude(_LOUDEST_DBFS)
        source = _Source(event, azimuth, speed, int(rng.integers(-45, 46)), metres, gain)
        sources.append(_measured(source, room, by_distance=settings.distance) if room else source)
        if not rival or event.end > rival.event.end:
            latest[event.label] = sources[-1]
    return sources


def _measured(source: _Source, room: MeasuredRoom, *, by_distance: bool) -> _Source:
    """The source, standing still where the room has its nearest response."""
    wanted = geometry.to_cartesian(source.first_azimuth, source.elevation)
    angles = geometry.angle_between(room.directions, wanted)
    nearest = int(np.argmin(angles + abs(room.metres - source.metres)))  # of distances in a line
    azimuth, elevation = np.rint(geometry.to_polar(room.directions[nearest])) + 0.0
    metres = round(room.metres[nearest], 2)
    gain = source.gain * (source.metres / metres if by_distance else 1)
    return _Source(
        source.event, azimuth, 0, elevation, metres, float(gain), room.responses[nearest]
    )


def _add(mixture: np.ndarray, start: int, audio: np.ndarray) -> None:
    mixture[:, start : start + audio.shape[1]] += audio[:, : mixture.shape[1] - start]


def _add_reflections(
    mixture: np.ndarray,
    sources: Sequence[_Source],
    box: Shoebox,
    order: int,
    decay: Decay,
    microphone: MicArray,
) -> None:
    """A moving source fades from the reflections of one place on its way to those of the next."""
    for source in sources:
        start, sound = source.event.start, source.sound
        stops = 1 + math.ceil(abs(source.speed) * len(sound) / SAMPLE_RATE / _REFLECTION_DEGREES)
        knots = np.linspace(0, len(sound), stops).astype(int)
        places = source.metres * source.direction(start + knots)
        for i, response in enumerate(box.reflections(places, order, decay, microphone)):
            first, end = knots[max(i - 1, 0)], knots[i + 1] if i + 1 < stops else len(sound)
            fade = np.interp(np.arange(first, end), knots, np.arange(stops) == i).astype(np.float32)
            _add(mixture, start + first, acoustics.convolve(sound[first:end] * fade, response))


def _label(source: _Source, with_distance: bool) -> Frames:
    """The frames whose middle the event covers, or the one that holds a shorter event's."""
    event, hop = source.event, round(FRAME_SECONDS * SAMPLE_RATE)
    frames = np.arange(round(event.start / hop), round(event.end / hop))
    if not len(frames):
        frames = np.array([(event.start + event.end) // 2 // hop])
    azimuth = np.rint(source.azimuth(frames * hop + hop // 2))
    distance = source.metres if with_distance else np.nan
    columns = frames, event.label, event.track, azimuth, source.elevation, distance
    return Frames.of(np.column_stack(np.broadcast_arrays(*columns)))
