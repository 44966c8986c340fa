"""Augmentation. The names here work on plain arrays, and `docs/python.md` describes them."""

from seldjax.augment.mixing import mix_clips, mix_scenes, mixup
from seldjax.augment.spectrogram import filter_augment, roll_frames, shift_bins, spec_augment
from seldjax.augment.swap import swap_channels

__all__ = [
    "filter_augment",
    "mix_clips",
    "mix_scenes",
    "mixup",
    "roll_frames",
    "shift_bins",
    "spec_augment",
    "swap_channels",
]
