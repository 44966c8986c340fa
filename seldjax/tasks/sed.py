"""Sound event detection with a mean teacher."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from seldjax import losses
from seldjax.augment import clips
from seldjax.augment.spec import AugmentSpec
from seldjax.configs.fields import build
from seldjax.configs.plan import plan_sed, unheard_or_unresolved
from seldjax.configs.sed import RECIPES
from seldjax.data.cache import FULL_SCALE
from seldjax.data.sampling import Focus, Stream
from seldjax.data.store import Column
from seldjax.datasets import find_sed
from seldjax.datasets.dataset import Dataset, Recording
from seldjax.errors import require
from seldjax.features.scaler import Scaler
from seldjax.formats.audio import Layout
from seldjax.models.network import Weights
from seldjax.settings import is_on, with_swept
from seldjax.synth.sed import SoundscapeSettings, write_dataset
from seldjax.tasks.checks import check_sed
from seldjax.tasks.sed_scoring import SedScoring
from seldjax.training.task import Batch, LossOutput, Swept

STREAMS = ("strong", "weak", "unlabeled")


def _stream_of(recording: Recording) -> str:
    if recording.spans is not None:
        return "strong"
    return "unlabeled" if recording.tags is None else "weak"


def _share_out(total: int, shares: Sequence[float]) -> list[int]:
    """At least one row each, and the rest in proportion."""
    rows = [1] * len(shares)
    for _ in range(total - len(shares)):
        rows[int(np.argmax(np.divide(shares, np.add(rows, 0.5))))] += 1
    return rows


class SedTask(SedScoring):
    """Finds which classes sound in each frame, from strong labels, weak ones and none."""

    recipes, check_together = RECIPES, staticmethod(check_sed)
    plan, shortcomings = staticmethod(plan_sed), staticmethod(unheard_or_unresolved)

    @staticmethod
    def default_loss(config: ConfigDict) -> str:
        return "cross_entropy"

    @staticmethod
    def layouts_for(config: ConfigDict, *, has_mic: bool) -> tuple[Layout, ...]:
        require(not has_mic, "--mic is for SELD. Leave it out.")
        return ("mono",)

    @staticmethod
    def find_dataset(config: ConfigDict, root: Path, **shared: Any) -> Dataset:
        return find_sed(root, **shared)

    @staticmethod
    def synthesise(config: ConfigDict, output: Path, **shared: Any) -> tuple[str, ...]:
        return write_dataset(output, build(SoundscapeSettings, config.synth), **shared)

    @property
    def _changes_waveforms(self) -> bool:
        off, config = AugmentSpec(), self.config
        fields = ("slowest", "fastest", "semitones", "time_shift")
        return any(config.sweep[f] or config.augment[f] != getattr(off, f) for f in fields)

    def trains_on(self, recording: Recording) -> bool:
        return bool(self.config.train.shares[STREAMS.index(_stream_of(recording))])

    def streams(
        self, recordings: Sequence[Recording], column: Callable[..., Column]
    ) -> list[Stream]:
        """Returns a stream for each kind of clip. An absent kind's rows go to the others."""
        train = self.config.train
        members = {name: [r for r in recordings if _stream_of(r) == name] for name in STREAMS}
        shares = {n: s for n, s in zip(STREAMS, train.shares, strict=True) if s and members[n]}
        require(
            bool(shares.keys() - {"unlabeled"}),
            "No labelled clips are left to train on. Check data.root and train.shares.",
        )
        require(
            train.batch_size >= len(shares),
            f"train.batch_size must be at least {len(shares)}: a row for each kind of clip.",
        )
        streams = []
        for name, rows in zip(
            shares, _share_out(train.batch_size, [*shares.values()]), strict=True
        ):
            kind = "audio" if name == "weak" and self._changes_waveforms else "features"
            require(
                kind == "features" or not self.features.added,
                "Your features.parts cannot follow the waveform augmentation of weak clips. Set "
                "augment.slowest and fastest to 1, and augment.semitones and time_shift to 0.",
            )
            columns = {kind: column(kind, members[name]), "labels": self.labels(members[name])}
            store = self.store(members[name], columns)
            if name == "weak" and kind == "features" and train.event_share:
                share = train.event_share
                focus: Callable = functools.partial(Focus.on_standouts, columns[kind], store, share)
            else:
                focus = functools.partial(self.focus, members[name], store)
            streams.append(Stream(name, store, rows, focus))
        return streams

    def prepare(
        self, key: jax.Array, streams: Mapping[str, Batch], scaler: Scaler, swept: Swept
    ) -> Batch:
        settings = with_swept(build(AugmentSpec, self.config.augment), swept)
        audio_key, view_key, *keys = jax.random.split(key, 2 + len(streams))
        parts, kinds = [], []
        for (name, rows), stream_key in zip(streams.items(), keys, strict=True):
            if "audio" in rows:
                audio, most = rows["audio"] / FULL_SCALE, self.largest("semitones")
                audio = clips.augment_waveforms(
                    audio_key, audio, settings, self.backend, most_semitones=most
                )
                features = clips.features_of(audio, self.features)
            else:
                features = rows["features"].astype(jnp.float32)
            labels, strong = rows["labels"].astype(jnp.float32), name == "strong"
            features = self.levelled(features)
            parts.append(
                clips.augment_stream(
                    stream_key, features, labels, settings, self.features, strong=strong
                )
            )
            kinds += [name] * len(labels)
        features, labels = map(jnp.concatenate, zip(*parts, strict=True))
        if is_on(settings.mix):  # two clips are louder than one
            features = self.levelled(features)
        student, teacher = clips.two_views(view_key, features, scaler, settings, self.features)
        if settings.parts:  # the teacher's rows get the draws of the student's, so that they match
            each = functools.partial(self._augmented_by_stream, keys, streams, labels, scaler)
            (student, labels), (teacher, _) = each(student), each(teacher)
        masks = {name: jnp.asarray(np.array(kinds) == name) for name in ("strong", "weak")}
        return {"inputs": student, "teacher": teacher, "labels": labels, **masks}

    def _augmented_by_stream(
        self,
        keys: Sequence[jax.Array],
        streams: Mapping[str, Batch],
        labels: jax.Array,
        scaler: Scaler,
        inputs: jax.Array,
    ) -> tuple[jax.Array, ...]:
        """One kind of clip at a time, so that mixing never blends labelled and unlabeled rows."""
        ends = np.cumsum([len(rows["labels"]) for rows in streams.values()])[:-1]
        rows = zip(keys, jnp.split(inputs, ends), jnp.split(labels, ends), strict=True)
        pairs = [self.augmented(jax.random.fold_in(key, 1000), x, y, scaler) for key, x, y in rows]
        return tuple(map(jnp.concatenate, zip(*pairs, strict=True)))

    def loss(
        self,
        key: jax.Array,
        weights: Weights,
        ema: Weights | None,
        batch: Batch,
        ramp: jax.Array,
        swept: Swept,
    ) -> LossOutput:
        student_key, teacher_key = jax.random.split(key)
        spec, part = (
            with_swept(build(losses.LossSpec, self.config.loss), swept),
            self._loss_of(self.config),
        )

        def mean_loss(probabilities: jax.Array, targets: jax.Array, kind: str) -> jax.Array:
            each = part(probabilities, targets, loss_spec=spec)
            part.check_shape("a loss for each probability", each, targets.shape)
            return losses.masked_mean(each, batch[kind].reshape(-1, *[1] * (each.ndim - 1)))

        outputs, stats = self.forward(weights, batch["inputs"], student_key, swept)
        frames, clip, labels = outputs[:, :, 0, :, 0], outputs[:, 0, 0, :, 1], batch["labels"]
        terms = {
            "strong": mean_loss(frames, labels, "strong"),
            "weak": spec.weak_weight * mean_loss(clip, labels[:, 0], "weak"),
        }
        if is_on(spec.window_weight):  # a strong row's window is judged as a weak clip too
            terms["window"] = spec.window_weight * mean_loss(clip, labels.max(axis=1), "strong")
        if ema is None or not is_on(spec.consistency_weight):
            return LossOutput(terms, stats)
        # As in the baseline, the teacher runs in training mode and keeps its own statistics.
        targets, ema_stats = jax.lax.stop_gradient(
            self.forward(ema, batch["teacher"], teacher_key, swept)
        )
        disagreement = losses.consistency(outputs, targets)
        terms["consistency"] = spec.consistency_weight * ramp * disagreement
        return LossOutput(terms, stats, ema_stats)

    def predict(
        self, weights: Weights, scaler: Scaler, features: jax.Array, views: jax.Array
    ) -> jax.Array:
        outputs, _ = self.forward(weights, self.standardised(features, scaler))
        return self.unless_silent(outputs, features)
