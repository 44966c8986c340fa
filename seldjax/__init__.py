"""seldjax finds which sounds occur in a recording, when, and from where.

Names are imported on first use, so that scoring files never waits for JAX.
"""

import importlib
from typing import Any

_MODULES = {
    "ablate": "commands.ablate",
    "batches": "commands.batches",
    "cross_validate": "commands.cross_validate",
    "download": "commands.download",
    "Event": "events",
    "find_dataset": "runs.workspace",
    "fit_ensemble": "commands.ensemble",
    "get_config": "configs",
    "inspect": "commands.inspect",
    "load": "runs.run",
    "predict_files": "commands.predict",
    "register_augmentation": "augment.registered",
    "register_feature": "features.added",
    "register_loss": "losses",
    "register_network": "models.network",
    "register_optimiser": "training.optimiser",
    "Run": "runs.run",
    "score": "commands.score",
    "synthesise": "commands.synth",
    "train": "commands.train",
    "tune": "commands.tune",
    "use_compilation_cache": "ops.program_cache",
    "UserError": "errors",
    "write_features": "commands.features",
}
_LIBRARY = ("augment", "features", "losses", "metrics", "plots")
__all__ = [*_MODULES, *_LIBRARY]


def __getattr__(name: str) -> Any:
    if name in _LIBRARY:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
