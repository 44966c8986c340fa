"""Directions.

For the whole package, x is ahead, y to the left and z up. Angles are in degrees. Azimuth is in
[-180, 180] with +90 to the left, and elevation is in [-90, 90] with + up.
"""

import numpy as np
from numpy.typing import ArrayLike

SPEED_OF_SOUND = 343.0  # m/s


def to_cartesian(azimuth: ArrayLike, elevation: ArrayLike) -> np.ndarray:
    """Converts azimuths a and elevations e, in degrees, to (..., 3) unit vectors.

    x = cos(a) cos(e), y = sin(a) cos(e) and z = sin(e).
    """
    a, e = np.broadcast_arrays(np.radians(azimuth), np.radians(elevation))
    return np.stack([np.cos(a) * np.cos(e), np.sin(a) * np.cos(e), np.sin(e)], axis=-1)


def to_polar(vectors: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Converts (..., 3) vectors of any length to their azimuth and elevation, in degrees."""
    x, y, z = np.moveaxis(np.asarray(vectors, np.float64), -1, 0)
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def angle_between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Computes the angle, 0 to 180 degrees, between (..., 3) vectors of any length.

    It is atan2(|a x b|, a . b), which unlike the arc cosine stays accurate for small angles.
    """
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), np.vecdot(a, b)))
