"""Sound event detection with a mean teacher. With no variant, the paper's Model 4."""

from typing import Any

from seldjax.configs.recipes import OUR_ADDITIONS, PLANNED_FEATURES, Recipes
from seldjax.decoding.sed import PAPER_MEDIAN_SECONDS
from seldjax.synth.sed import SoundscapeSettings

PAPER = {
    "features.sample_rate": 22_050,
    "features.fft_size": 2048,
    "features.window": "hamming",
    "features.window_length": 2048,
    "features.hop": 255,
    "features.padding": "reflect",
    "features.mels": 128,
    "features.power": 1,
    "features.equal_area": False,
    "features.parts": ("log_mel",),
    "model.block": "residual",
    "model.kernels": (3, 5),
    "model.channels": (16, 32, 64, 128, 128, 128, 128),
    "model.time_pools": (2, 2, 2, 1, 1, 1, 1),
    "model.bin_pools": (2, 2, 2, 2, 2, 2, 2),
    "model.temporal": "gru",
    "model.width": 128,
    "model.attention_heads": 4,
    "model.conv_kernel": 15,
    "model.expansion": 2,
    "model.dropout": 0.5,
    "model.head": "linear_softmax",
    "augment.slowest": 0.8,
    "augment.fastest": 1.5,
    "augment.semitones": 2.0,
    "augment.time_shift": 0.2,
    "augment.bin_masks": 4,
    "augment.bin_mask": 10,
    "augment.teacher_snr_db": 30.0,
    "train.epochs": 200,
    "train.batch_size": 24,
    "train.window": 108,
    "train.schedule": "ramp",
    "train.warmup": 0.25,
    "train.ema_decay": 0.999,
    "predict.overlap": 0.5,
    "predict.class_median_seconds": tuple(PAPER_MEDIAN_SECONDS.items()),
}
PLANNED = (
    *PLANNED_FEATURES,
    *("features.average", "model.time_pools", "model.prior", "train.window", "train.batch_size"),
    *("train.event_gap", "loss.window_weight", "augment.mix", "augment.bin_shift"),
    *("predict.threshold", "predict.clip_threshold", "predict.boxes_seconds"),
    *("predict.median_seconds", "predict.class_median_seconds"),
)
DECODING = tuple(field for field in PLANNED if field.startswith("predict."))

NO_WAVEFORMS = {
    "augment.slowest": 1.0,
    "augment.fastest": 1.0,
    "augment.semitones": 0.0,
    "augment.time_shift": 0.0,
}
BASIC_BLOCK = {"model.kernels": (3,)}
SMALL = {
    **OUR_ADDITIONS,
    **NO_WAVEFORMS,
    "features.sample_rate": 16_000,
    "features.fft_size": 1024,
    "features.window_length": 1024,
    "features.hop": 256,
    "features.average": 2,
    "features.mels": 64,
    "model.block": "seldnet",
    "model.channels": (16, 32, 64),
    "model.time_pools": (2, 1, 1),
    "model.bin_pools": (4, 2, 2),
    "model.width": 64,
    "model.dropout": 0.1,
    "augment.bin_masks": 0,
    "augment.teacher_snr_db": 0.0,
    "augment.frame_shift": 78,
    "augment.bin_shift": 2,
    "augment.band_gain_db": 6.0,
    "augment.level_db": 6.0,
    "train.epochs": 6,
    "train.epoch_steps": 500,
    "train.batch_size": 16,
    "train.shares": (2, 1, 1),
    "train.window": 156,
    "train.learning_rate": 2e-3,
    "train.schedule": "cosine",
    "train.warmup": 0.1,
    "train.weight_decay": 0.05,
    "train.ema_decay": 0.995,
    "train.keep": "better",
}
MEDIUM = SMALL | {
    "features.sample_rate": 22_050,
    "features.hop": 352,
    "features.mels": 96,
    "model.bin_pools": (4, 3, 2),
    "model.dropout": 0.0,
    "augment.mix": 0.3,
    "augment.bin_shift": 3,
    "augment.band_gain_db": 4.0,
    "loss.consistency_weight": 0.0,
    "train.epochs": 4,
    "train.epoch_steps": 3000,
    "train.batch_size": 8,
    "train.shares": (1, 1, 0),
    "train.window": 157,
    "train.learning_rate": 5e-3,
    "train.weight_decay": 0.2,
    "train.clip_norm": 1.0,
    "train.ema_decay": 0.998,
    "predict.threshold": 0.7,
    "predict.boxes_seconds": 0.8,
    "predict.clip_threshold": 0.7,
}
BEST = MEDIUM | {
    "model.channels": (64, 256, 256),
    "model.width": 128,  # the widest GRU that a GPU runs as one kernel
    "loss.consistency_weight": 2.0,
    "train.epochs": 10,
    "train.batch_size": 48,
    "train.shares": (1, 1, 1),
    "train.learning_rate": 2e-3,
}

VARIANTS: dict[str, dict[str, Any]] = {
    # The rows of the paper's table.
    "baseline": NO_WAVEFORMS
    | {
        "features.sample_rate": 16_000,
        "model.block": "glu",
        "model.time_pools": (2, 2, 1, 1, 1, 1, 1),
        "model.head": "attention",
        "augment.bin_masks": 0,
        "train.window": 157,
        "predict.class_median_seconds": (),
    },
    "model1": BASIC_BLOCK | NO_WAVEFORMS,
    "model2": BASIC_BLOCK,
    "model3": NO_WAVEFORMS,
    "model4": {},
    # Ours.
    "demo": SMALL
    | {
        "train.epochs": 4,
        "train.epoch_steps": 150,
        "synth.strong_clips": 200,
        "synth.weak_clips": 60,
        "synth.unlabeled_clips": 100,
        "synth.validation_clips": 60,
        "synth.sample_rate": 16_000,
        "synth.snr_db": (6.0, 30.0),
        "synth.polyphony": 2,
        "synth.gap_seconds": 4.0,
    },
    "small": SMALL,
    "medium": MEDIUM,
    "best": BEST,
}
RECIPES = Recipes(
    "sed",
    SoundscapeSettings,
    PAPER,
    VARIANTS,
    additions=tuple(OUR_ADDITIONS),
    always_open=(
        *DECODING,
        "train.epoch_steps",
        "train.replicas",
        "predict.all_replicas",
    ),
    planned=PLANNED,
    decoding=DECODING,
)
get_config = RECIPES.get_config
