"""Sound event localisation and detection. With no variant, the paper's CNN-Conformer."""

from typing import Any

from seldjax.configs.recipes import OUR_ADDITIONS, PLANNED_FEATURES, Recipes
from seldjax.synth.scenes import SceneSettings

PAPER = {
    "model.dense": (256, 128),
    "augment.swap": 1.0,
    "augment.time_masks": 2,
    "augment.time_mask": 20,
    "augment.bin_masks": 2,
    "augment.bin_mask": 8,
    "train.epoch_passes": 8,
}
NO_MASKS = {"augment.time_masks": 0, "augment.bin_masks": 0}
SELDNET = {
    "model.block": "seldnet",
    "model.channels": (64, 64, 64),
    "model.temporal": "gru_product",
    "model.width": 128,
    "model.dropout": 0.05,
    "model.dense": (128,),
}
REAL_ROOMS = {"augment.microphone": 1.0, "augment.lowpass": 0.1, "augment.reverb": 0.25}
ADDITIONS = OUR_ADDITIONS | REAL_ROOMS
SMALL = {
    **ADDITIONS,
    **NO_MASKS,
    "data.prefer_foa": True,
    "features.average": 5,
    "model.block": "seldnet",
    "model.channels": (32, 64, 64),
    "model.time_pools": (1, 1, 1),
    "model.bin_pools": (4, 2, 2),
    "model.width": 128,
    "model.attention_heads": 4,
    "model.conv_kernel": 15,
    "model.expansion": 2,
    "model.dropout": 0.0,
    "model.dense": (),
    "augment.bin_shift": 2,
    "augment.band_gain_db": 6.0,
    "augment.level_db": 6.0,
    "train.epochs": 5,
    "train.epoch_steps": 1000,
    "train.batch_size": 16,
    "train.window": 30,
    "train.learning_rate": 2e-3,
    "train.schedule": "cosine",
    "train.warmup": 0.05,
    "train.weight_decay": 0.05,
    "predict.overlap": 0.5,
    "predict.tune_ensemble": True,
}
MEDIUM_WITH_ADAM = SMALL | {
    "model.temporal": "gru",
    "augment.mix": 0.25,
    "augment.bin_shift": 3,
    "train.epochs": 11,
    "train.epoch_steps": 2000,
    "train.batch_size": 8,
    "train.window": 60,
    "train.ema_decay": 0.998,
    "train.keep": "better",
    "predict.swaps": True,
    "predict.low_threshold": 0.3,
}
# Muon fits a few hundred sounds so soon that it gains from more regularisation.
MUON = {
    "model.dropout": 0.1,
    "augment.mix": 0.5,
    "augment.speed": 0.2,
    "train.epochs": 4,
    "train.batch_size": 16,
    "train.optimiser": "muon_adam",
    "train.learning_rate": 1e-2,
    "train.weight_decay": 0.1,
}
MEDIUM = MEDIUM_WITH_ADAM | MUON
BEST = MEDIUM_WITH_ADAM | {
    "model.channels": (64, 256, 256),
    "model.dropout": 0.05,
    "train.epochs": 30,
    "train.batch_size": 64,
    "train.learning_rate": 1e-3,
}

VARIANTS: dict[str, dict[str, Any]] = {
    # The rows of the paper's tables.
    "seldnet": SELDNET | NO_MASKS | {"augment.swap": 0.0},
    "seldnet_acs": SELDNET | NO_MASKS,
    "seldnet_acs_tfm": SELDNET,
    "conformer_acs": NO_MASKS,
    "conformer_acs_tfm": {},
    "conformer_acs_tfm_sp": {"augment.speed": 0.2},
    "mse": {"model.head": "two_branch"},
    "masked_mse": {"model.head": "two_branch", "loss.masked": True, "loss.direction_weight": 10.0},
    "resnet": {"model.block": "resnet"},
    "seresnet": {"model.block": "seresnet"},
    "xception": {"model.block": "xception"},
    # Ours.
    "demo": SMALL
    | dict.fromkeys(REAL_ROOMS, 0.0)
    | {
        "train.epochs": 4,
        "train.epoch_steps": 250,
        "synth.train_scenes": 96,
        "synth.val_scenes": 8,
        "synth.test_scenes": 12,
        "synth.seconds": 20.0,
        "synth.format": "foa",
        "synth.polyphony": 2,
        "synth.same_class_share": 0.0,
        "synth.reverb_seconds": (0.1, 0.3),
        "synth.reflections": 0,
        "synth.treble_decay": (1.0, 1.0),
    },
    "small": SMALL,
    "medium": MEDIUM,
    "best": BEST,
}
RECIPES = Recipes(
    "seld",
    SceneSettings,
    PAPER,
    VARIANTS,
    additions=(*ADDITIONS, "predict.low_threshold"),
    always_open=(
        *("features.parts", "model.distance", "augment.swap"),
        *("predict.threshold", "predict.swaps"),
    ),
    planned=(*PLANNED_FEATURES, "train.window"),
    decoding=("predict.threshold",),
    earlier={"medium": MEDIUM_WITH_ADAM},
)
get_config = RECIPES.get_config
