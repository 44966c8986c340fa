"""Prediction on audio that arrives in blocks, with the features and the decoding of a file's."""

import collections
import math
from collections.abc import Sequence

import jax
import numpy as np

from seldjax.data.store import Column, label_frames
from seldjax.decoding.class_weights import combine
from seldjax.decoding.live import EventJoiner
from seldjax.errors import require
from seldjax.events import Event
from seldjax.features.live import LiveFeatures
from seldjax.formats.audio import Channels
from seldjax.runs.members import Members
from seldjax.tasks import AudioTask
from seldjax.training.inference import context_weights

HOP_SECONDS = 0.2  # between two runs of the network
_HYSTERESIS = 0.14  # which moves a threshold of 0.5 by 0.035


class Stream:
    """Finds events in live audio. `Run.stream` makes one.

    After each hop the network hears its window of the latest audio, in the next of its views. A
    frame's output is the mean of the windows that have heard it, weighted as in a file. It is
    decided `lookahead` seconds later, and nothing older than a window is kept.

    Attributes:
        started: the events that the last call found to begin. Their offsets are not yet final.
        delay: the most seconds of audio between a sound and the call that reports it.
    """

    def __init__(
        self,
        members: Sequence[Members],
        class_weights: np.ndarray,
        sample_rate: int,
        lookahead: float,
        channels: Channels,
    ) -> None:
        self._members, self._class_weights = members, class_weights
        self._task = task = members[0].task
        windows, frame = [each.task.window for each in members], task.frame_seconds
        self._hop = min(max(round(HOP_SECONDS / frame), 1), min(windows))
        most = (min(windows) - self._hop) * frame
        require(0 <= lookahead < math.inf, f"lookahead is {lookahead}. Give seconds, from 0.")
        self._ahead = round(min(lookahead, most) / frame)  # a window hears no further
        self._live = LiveFeatures(
            task.features, task.backend, channels, sample_rate, self._hop * task.model.time_pool
        )
        self._joiner, self._kept = EventJoiner(), max(windows)
        self._features = np.empty((0, *task.features.silence().shape), np.float16)
        # Of the latest frames: the weighted sum of each stack's outputs, and of the weights.
        self._totals: list[np.ndarray] = []
        self._shares: list[np.ndarray] = []
        self._heard = self._decided = self._turns = 0  # the first two count label frames
        self._is_closed = False
        self.started: list[Event] = []
        self.delay = (self._ahead + self._hop) * frame + self._live.delay

    def push(self, block: np.ndarray, mic: np.ndarray | None = None) -> list[Event]:
        """Takes (samples, channels) of any length, and returns the events that have ended.

        A model of both formats takes FOA as `block`, and as many samples as `mic`. A bad block
        raises `UserError`, and is as if it had not been pushed.
        """
        require(not self._is_closed, "The stream is closed. Start another with run.stream.")
        hops = self._live.push([each for each in (block, mic) if each is not None])
        self.started, ended = [], []
        for features in hops:
            self._hear(features, self._heard + self._hop)
            ended += self._decide(self._heard - self._ahead, math.inf)
        return ended

    def close(self) -> list[Event]:
        """Ends the audio, and returns the events that `push` has not."""
        was_closed, self._is_closed, self.started = self._is_closed, True, []
        if was_closed or not (seconds := self._live.seconds):
            return []
        ended = []
        length = label_frames(seconds, self._task.frame_seconds)
        rest = collections.deque(self._live.close())
        while self._heard < length:
            self._hear(
                rest.popleft() if rest else self._features[:0], min(self._heard + self._hop, length)
            )
            ended += self._decide(self._heard - self._ahead, seconds)
        return ended + self._decide(self._heard, seconds) + self._joiner.close()

    def _hear(self, features: np.ndarray, end: int) -> None:
        """Adds the features up to the label frame `end`, and the outputs of a window to there."""
        rate, new, silence = (
            self._task.model.time_pool,
            end - self._heard,
            self._task.features.silence(),
        )
        rows = np.concatenate([features, np.tile(silence, (new * rate, 1, 1))])[: new * rate]
        self._features = np.concatenate([self._features, rows])[-self._kept * rate :]
        for i, members in enumerate(self._members):
            outputs = self._window(members)
            if not self._heard:
                self._totals.append(np.zeros_like(outputs[:, :0]))
                self._shares.append(np.zeros((0, 1, 1, 1), np.float32))
            total = _extended(self._totals[i], new, self._kept, axis=1)
            share = _extended(self._shares[i], new, self._kept, axis=0)
            # Only undecided frames change. They have past enough, so the future sets their weight.
            count = end - self._decided
            weights = context_weights(2 * count)[count:]
            total[:, -count:] += weights * members.task.align(
                outputs[:, -count:], total[:, -count:]
            )
            share[-count:] += weights
            self._totals[i], self._shares[i] = total, share
        self._heard, self._turns = end, self._turns + 1

    def _window(self, members: Members) -> np.ndarray:
        """One stack's (members, frames, ...) outputs, which end at the latest features."""
        task, rate = members.task, members.task.model.time_pool
        latest = self._features[-task.window * rate :]
        column = Column(lambda _, start, stop: latest[start:stop], task.features.silence(), rate)
        frames = len(latest) // rate  # fewer than a window are filled up as a short file is
        window = task.store_of(np.array([frames]), {"features": column}).read(0, 0)["features"]
        outputs = members.one_window(window, _view(self._turns, task.views))
        return np.concatenate(jax.device_get(outputs))[:, 0, :frames]

    def _decide(self, end: int, seconds: float) -> list[Event]:
        """Decodes the frames up to `end`. Those before and after them are the filters' context."""
        if end <= self._decided:
            return []
        each = [total / share for total, share in zip(self._totals, self._shares, strict=True)]
        outputs = combine(np.concatenate(each), self._class_weights)
        task, first = self._steadied(), self._heard - len(outputs)
        origin = first * task.frame_seconds
        found = task.decode(outputs, seconds - origin).between(self._decided - first, end - first)
        edges = found.scores.edges
        self._decided = end
        started, ended = self._joiner.add(
            task.events(found, seconds - origin), edges[0], edges[-1], origin
        )
        self.started += started
        return ended

    def _steadied(self) -> AudioTask:
        """SELD's task with hysteresis against flicker, which SED's filters already take out."""
        if not self._task.has_directions:
            return self._task
        own, low = np.array(self._task.thresholds), self._task.config.predict.low_threshold
        margin = _HYSTERESIS * own * (1 - own)
        # An event outlasts the window that held its peak, so the stream must remember it.
        stop = np.minimum(own - margin, low or 1)
        is_on = np.isin(self._task.classes, self._joiner.labels)
        return self._task.with_thresholds(np.where(is_on, stop, own + margin).tolist())


def _extended(values: np.ndarray, new: int, most: int, axis: int) -> np.ndarray:
    """With `new` frames of zeros along `axis`, of which the last `most` are kept."""
    values = np.moveaxis(values, axis, 0)
    zeros = np.zeros((new, *values.shape[1:]), values.dtype)
    return np.moveaxis(np.concatenate([values, zeros])[-most:], 0, axis)


def _view(turn: int, views: int) -> int:
    """Strides through the views, as neighbours in their order differ least."""
    stride = next(n for n in range(round(views * 0.38), views + 1) if math.gcd(n, views) == 1)
    return turn * stride % views
