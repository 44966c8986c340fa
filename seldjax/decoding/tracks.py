"""A network may give a source any track, so tracks are aligned before outputs are averaged."""

import itertools

import numpy as np


def align_tracks(outputs: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """(..., tracks, classes, values) with each class's tracks in the order nearest `reference`.

    The reference's scale does not matter, so it can be a running sum.
    """
    tracks = outputs.shape[-3]
    if tracks == 1:
        return outputs
    orders = np.array(list(itertools.permutations(range(tracks))))
    products = np.vecdot(reference[..., :, None, :, :3], outputs[..., None, :, :, :3])
    best = products[..., np.arange(tracks), orders, :].sum(axis=-2).argmax(axis=-2)
    return np.take_along_axis(outputs, orders[best].swapaxes(-1, -2)[..., None], axis=-3)
