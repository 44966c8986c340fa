"""Measured rooms: responses whose directions have been checked against their direct sound."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import soxr

from seldjax import doa, geometry
from seldjax.display.phrases import counted
from seldjax.errors import UserError, require
from seldjax.formats.audio import Channels, channel_mixer
from seldjax.formats.responses import Response
from seldjax.microphones import MicArray
from seldjax.synth.acoustics import SAMPLE_RATE

_MOST_ERROR = 35  # degrees
_MOST_MISFITS = 0.1  # of a file's responses, which are then left out
_BEFORE_SECONDS, _AFTER_SECONDS = 0.001, 0.002  # the direct sound, about its peak


class MeasuredRoom(NamedTuple):
    """One room's responses, which start at their direct sound and have unit energy."""

    responses: list[np.ndarray]  # each (channels, samples), at `SAMPLE_RATE`
    directions: np.ndarray  # (responses, 3)
    metres: np.ndarray  # (responses,)


def checked_rooms(
    rooms: Mapping[str, Sequence[Response]],
    layout: str,
    microphone: MicArray,
    channels: Channels,
    axes: str,
) -> tuple[list[MeasuredRoom], list[str]]:
    """Returns the rooms in order of name, and notes. It refuses a file that cannot be placed.

    `axes` names, as `doa.MIXUPS` does, those of the files that are our x, y and z.
    """
    notes: list[str] = []

    def prepare(name: str, room: Sequence[Response]) -> MeasuredRoom:
        audio = [_from_direct_sound(each, layout, microphone, channels) for each in room]
        cues = np.array([_direct_cues(each, microphone) for each in audio])
        places = np.stack([each.places for each in room], axis=1) @ doa.MIXUPS[axes].T
        metres = np.linalg.norm(places, axis=-1)
        directions = places / np.maximum(metres, 1e-20)[..., None]
        # Some published files count from the microphone, yet give its place in the room too.
        misfits = (doa.errors_of(cues, directions, microphone) > _MOST_ERROR) | ~(metres > 0)
        reading = int(misfits[0].any() and misfits[-1].sum() < misfits[0].sum())
        if reading:
            notes.append(f"{name}: its sources fit their sound as positions from the microphone.")
        if (wrong := misfits[reading]).any():
            _refuse_misfits(room, wrong, doa.fit(cues, directions[reading], microphone), axes)
            notes.append(
                f"{name}: left out {counted(int(wrong.sum()), 'response')}, whose direct sound "
                "comes from another direction than is stated."
            )
        kept = np.flatnonzero(~wrong)
        return MeasuredRoom(
            [audio[i].T for i in kept], *(x[reading, kept] for x in (directions, metres))
        )

    return [prepare(name, room) for name, room in sorted(rooms.items())], notes


def _refuse_misfits(room: Sequence[Response], wrong: np.ndarray, fit: doa.Fit, axes: str) -> None:
    cause = f", {fit.mistake}" if fit.mistake else ". Check it, data.array and data.ambisonics."
    if fit.axes and "data.ambisonics" not in fit.mistake:
        both = doa.MIXUPS[fit.axes] @ doa.MIXUPS[axes]
        name = next(name for name, matrix in doa.MIXUPS.items() if (matrix == both).all())
        cause += f" If it is the axes, synth.response_axes={name} corrects all the files."
    totals = collections.Counter(each.path for each in room)
    misfits = collections.Counter(each.path for each in itertools.compress(room, wrong))
    for path, count in misfits.items():
        if count > _MOST_MISFITS * totals[path]:
            raise UserError(
                f"{path} cannot be placed. In {wrong.sum():,} of its room's "
                f"{counted(len(room), 'response')}, the stated direction is over {_MOST_ERROR} "
                f"degrees from the direct sound{cause}"
            )


def _margin(microphone: MicArray, seconds: float) -> int:
    return round((seconds + microphone.aperture / geometry.SPEED_OF_SOUND) * SAMPLE_RATE)


def _from_direct_sound(
    response: Response, layout: str, microphone: MicArray, channels: Channels
) -> np.ndarray:
    """A response as (samples, channels), with its first peak a fixed margin from its start."""
    path, audio, rate = response[:3]
    audio = channel_mixer(path, audio.shape[1], layout, channels, microphone)(audio)
    require(
        bool(audio.any() and np.isfinite(audio).all()),
        f"{path} has a response that is silent or not finite. Remove it.",
    )
    before = _margin(microphone, _BEFORE_SECONDS)
    audio = np.pad(audio, [(2 * before * rate // SAMPLE_RATE + 1,) * 2, (0, 0)])
    audio = soxr.resample(audio, rate, SAMPLE_RATE)
    power = np.square(audio).sum(axis=1)
    peak = int(np.argmax(power > power.max() / 4))
    # Of a coincident array, what counts is the level of its omnidirectional part.
    heard = audio if microphone.aperture else audio @ microphone.omni
    return audio[max(peak - before, 0) :] / np.float32(np.sqrt(np.square(heard).sum(axis=0).mean()))


def _direct_cues(audio: np.ndarray, microphone: MicArray) -> np.ndarray:
    direct = audio[: _margin(microphone, _BEFORE_SECONDS) + _margin(microphone, _AFTER_SECONDS)]
    spare = (round(doa.WINDOW_SECONDS * SAMPLE_RATE) - len(direct)) // 2 + 1
    return doa.cues_of(np.pad(direct, [(spare, spare), (0, 0)]), SAMPLE_RATE, microphone)
