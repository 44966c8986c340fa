"""Pictures of training, scores and recordings. Each is a matplotlib figure, made without pyplot."""

from seldjax.plots.canvas import png
from seldjax.plots.curves import training_curves
from seldjax.plots.maps import feature_maps
from seldjax.plots.scores import arm_scores, class_scores, precision_recall, psd_roc
from seldjax.plots.timeline import recording

__all__ = [
    "arm_scores",
    "class_scores",
    "feature_maps",
    "png",
    "precision_recall",
    "psd_roc",
    "recording",
    "training_curves",
]
