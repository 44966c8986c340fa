"""Features. The names here work on plain arrays, and `docs/python.md` describes them."""

from seldjax.features.arrays import gcc_phat, intensity_vectors, log_mel, salsa_lite
from seldjax.features.level import normalise_level
from seldjax.features.scaler import Scaler
from seldjax.features.spec import FeatureSpec
from seldjax.formats.positions import read_array
from seldjax.microphones import MicArray

__all__ = [
    "FeatureSpec",
    "MicArray",
    "Scaler",
    "gcc_phat",
    "intensity_vectors",
    "log_mel",
    "normalise_level",
    "read_array",
    "salsa_lite",
]
