"""seldjax finds which sounds occur in a recording, when, and from where.

Names are imported on first use, so that scoring files never waits for JAX.
"""

import importlib
from typing import Any

_MODULES = {
    "ablate": "ablation",
    "cross_validate": "ensemble",
    "Event": "events",
    "fit_ensemble": "ensemble",
    "get_config": "configs",
    "inspect": "tools",
    "load": "run",
    "predict_files": "predicting",
    "Run": "run",
    "score": "scoring",
    "synthesise": "tools",
    "train": "experiment",
    "UserError": "errors",
    "write_features": "tools",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
