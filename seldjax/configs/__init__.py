"""Finding a config by its name or file."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from seldjax.configs.fields import flatten, override
from seldjax.errors import UserError


def get_config(name: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """Returns a packaged config ("seld", "sed:model3") or a file's ("configs/seld.py:small").

    `overrides` holds values by dotted field, such as `{"train.batch_size": 8}`.
    """
    from seldjax.tasks import TASKS  # here, since the tasks import this package's modules

    source, _, variant = name.rpartition(":")
    if not source or name.endswith(".py"):
        source, variant = name, ""
    if source in TASKS:
        config = TASKS[source].recipes.get_config(variant)
    elif source.endswith(".py") and Path(source).is_file():
        function = runpy.run_path(source).get("get_config")
        if function is None:
            raise UserError(f"--config: {source} has no get_config(). Copy configs/seld.py.")
        config = function(variant) if variant else function()
    else:
        raise UserError(f"--config: {source} is not a config file. Give one, or seld or sed.")
    return override(config, overrides or {})


def is_bare(config: ConfigDict) -> bool:
    """Says whether a config has neither data nor a variant, so that training runs the demo."""
    return config.data.root is None and not config.variant


def as_demo(config: ConfigDict) -> ConfigDict:
    """Returns the demo, with whatever was changed in the bare `config`."""
    bare = flatten(get_config(config.task))
    changed = {field: v for field, v in flatten(config).items() if v != bare.get(field)}
    return get_config(f"{config.task}:demo", changed)


def from_plain(plain: Mapping[str, Any]) -> ConfigDict:
    """Makes a config from its saved `to_dict()`."""
    from seldjax.tasks import TASKS

    if plain.get("task") not in TASKS:
        raise ValueError(f"its task is {plain.get('task')!r}")
    # Where a demo predates a field of `synth`, its variant's value makes the same data as then.
    demo = flatten(get_config(f"{plain['task']}:demo")) if plain.get("variant") == "demo" else {}
    later = {field: value for field, value in demo.items() if field.startswith("synth.")}
    return get_config(plain["task"], later | flatten(plain))
