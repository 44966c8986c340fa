"""The sections of a config, and those whose fields no lower layer declares."""

import dataclasses

from seldjax import limits
from seldjax.augment.spec import AugmentSpec
from seldjax.features.spec import FeatureSpec
from seldjax.formats.ambisonics import CONVENTIONS
from seldjax.formats.audio import FORMATS
from seldjax.losses import LossSpec
from seldjax.microphones import PRESETS
from seldjax.models.spec import ModelSpec
from seldjax.settings import (
    AMOUNT,
    ANY_LENGTH,
    BELOW_ONE,
    FOLDER,
    SWITCH,
    TEXT,
    Rule,
    between,
    count,
    each,
    one_of,
    setting,
)
from seldjax.training.config import TrainConfig

_FOLDS, _SECONDS = each(count(0), length=ANY_LENGTH), between(0, 60)
_NAMED_SECONDS = Rule(
    lambda v: isinstance(v, tuple) and len(v) == 2 and AMOUNT.holds(v[1]) and isinstance(v[0], str),
    "a pair such as ('Dog', 0.2)",
)


@dataclasses.dataclass(frozen=True)
class RunSpec:
    """The fields that are in no section."""

    seed: int = setting(
        0, count(0, 2**31 - 1), "Draws the weights, the batches and the augmentation"
    )


@dataclasses.dataclass(frozen=True)
class DataSpec:
    """Which dataset to read, and how: `config.data`."""

    root: str | None = setting(None, FOLDER, "The dataset")
    extra_roots: tuple[str, ...] = setting(
        (), each(FOLDER, length=ANY_LENGTH), "More training data, such as `synth`'s output"
    )
    cache_dir: str | None = setting(
        None,
        TEXT,
        "Where features are kept, which is never inside a dataset. By default the user's cache "
        "folder",
    )
    stream: bool | None = setting(
        None,
        SWITCH,
        "Reads batches from the cache instead of holding the data on the device. By default if it "
        "takes over 40% of an accelerator's memory, or on a CPU 1 GiB",
    )
    split_seed: int = setting(
        0, count(0), "Chooses the recordings for a split that the dataset lacks"
    )
    held_out: float = setting(
        0.1,
        Rule(lambda v: 0 < v < 0.5, "a share between 0 and 0.5"),
        "Their share of the training recordings",
    )
    parts: int = setting(
        0, count(0, 100), "Cuts the training data into parts. `cross-validate` sets it"
    )
    part: int = setting(0, count(0, 99), "The part that is left out of training")
    fully_labelled: bool = setting(
        False,
        SWITCH,
        "Says that long recordings with no `annotated` span are labelled to their ends",
    )
    label_column: str | None = setting(None, TEXT, "The column of your labels that holds the class")
    min_confidence: float | None = setting(
        None, AMOUNT, "The least confidence of a row of labels that counts"
    )
    channel: int | None = setting(
        None,
        count(1, limits.MAX_CHANNELS),
        "The only channel to hear, counted from 1. By default all are heard",
        task="sed",
    )
    format: str | None = setting(
        None, one_of(FORMATS), "The audio to use. By default what is present", task="seld"
    )
    prefer_foa: bool = setting(
        False, SWITCH, "Makes ambisonics alone that default, where there is any", task="seld"
    )
    ambisonics: str | None = setting(
        None,
        one_of(CONVENTIONS),
        "The convention of ambisonic (FOA) audio. By default AmbiX, which is checked",
        task="seld",
    )
    array: str | None = setting(
        None,
        TEXT,
        f"What recorded the audio: {', '.join(PRESETS)}, or a CSV with the header `x,y,z` and a "
        "row for each channel, in metres. It implies `format=mic`, and `synth` obeys it",
        task="seld",
    )
    channels: tuple[int, ...] | None = setting(
        None,
        each(count(1, limits.MAX_CHANNELS)),
        "The channels that hold the array's microphones, counted from 1. By default all do",
        task="seld",
    )
    train_folds: tuple[int, ...] | None = setting(
        None, _FOLDS, "By default the dataset's own", task="seld"
    )
    val_folds: tuple[int, ...] | None = setting(None, _FOLDS, "Likewise", task="seld")
    test_folds: tuple[int, ...] | None = setting(
        None,
        _FOLDS,
        "Likewise. With this and `val_folds` empty, a run trains on everything and keeps its "
        "final weights",
        task="seld",
    )


@dataclasses.dataclass(frozen=True)
class PredictSpec:
    """How outputs become events: `config.predict`."""

    threshold: float = setting(0.5, BELOW_ONE, "The activity above which a class sounds")
    low_threshold: float = setting(
        0.0,
        BELOW_ONE,
        "An event that passes `threshold` lasts, both ways, while it is above this. 0 is off",
        task="seld",
    )
    overlap: float = setting(
        0.0,
        between(0, 0.9),
        "The share by which windows overlap. Validation during training uses none",
    )
    tune: bool = setting(
        False,
        SWITCH,
        "Tunes thresholds and post-processing on the validation split, and saves them with the run",
    )
    tune_ensemble: bool = setting(
        False,
        SWITCH,
        "The same, for an ensemble of such runs alone. Averaging shortens SELD's vectors, so it "
        "needs lower thresholds",
    )
    all_replicas: bool = setting(
        False,
        SWITCH,
        "Predicts with the mean of the replicas, rather than the one that validated best",
    )
    swaps: bool = setting(
        False,
        SWITCH,
        "Averages over all channel swaps (test-time augmentation), except in validation during "
        "training",
        task="seld",
    )
    median_seconds: float = setting(0.45, _SECONDS, "The median filter's window", task="sed")
    class_median_seconds: tuple[tuple[str, float], ...] = setting(
        (),
        each(_NAMED_SECONDS, length=ANY_LENGTH),
        "The classes that have a window of their own",
        task="sed",
    )
    clip_threshold: float = setting(
        0.0, BELOW_ONE, "Silences a class whose clip probability is lower", task="sed"
    )
    boxes_seconds: float = setting(
        0.0,
        _SECONDS,
        "The filter length of cSEBB decoding, which finds the edges of events where their score "
        "changes. 0 is off",
        task="sed",
    )


SECTIONS: dict[str, type] = {
    "": RunSpec,
    "data": DataSpec,
    "features": FeatureSpec,
    "model": ModelSpec,
    "augment": AugmentSpec,
    "loss": LossSpec,
    "train": TrainConfig,
    "predict": PredictSpec,
}
