"""A task's configs: the declared fields, with the paper's values and then a variant's."""

import dataclasses
import functools
import typing
from collections.abc import Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict, FieldReference

from seldjax.configs.fields import Open, flatten
from seldjax.configs.sections import SECTIONS
from seldjax.errors import require
from seldjax.settings import TEXT, Declaration, declarations, each

PLANNED_VARIANTS = ("small", "medium", "best")
OUR_VARIANTS = ("demo", *PLANNED_VARIANTS)
# What our recipes do on any dataset, and the papers' do not.
OUR_ADDITIONS = {
    "features.normalise": True,
    "train.repeat": True,
    "train.event_share": 0.8,
    "predict.tune": True,
}
PLANNED_FEATURES = tuple(
    f"features.{name}"
    for name in ("sample_rate", "min_hz", "max_hz", "hop", "window_length", "fft_size")
)


class Field(NamedTuple):
    """One field of a task's config."""

    default: Any
    kind: type
    declaration: Declaration


@dataclasses.dataclass(frozen=True, eq=False)
class Recipes:
    """All of one task's configs. Values are given by dotted field."""

    task: str
    synth: type  # the dataclass of `config.synth`
    paper: Mapping[str, Any]  # where the paper's recipe differs from the declared defaults
    variants: Mapping[str, Mapping[str, Any]]  # where each differs from the paper's
    additions: tuple[str, ...]  # fields that our variants turn on, and a run may predate
    always_open: tuple[str, ...]  # other fields that all our variants leave to be settled
    planned: tuple[str, ...]  # those that `small`, `medium` and `best` also derive from the data
    decoding: tuple[str, ...]  # those that tuning replaces
    # Variants as they were in an earlier release, with which a saved run may have begun.
    earlier: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def fields(self) -> dict[str, Field]:
        """Every field by dotted name, with the paper's value as its default."""
        found = {
            name: Field(value, str, Declaration(TEXT, "Records which config this is", None, False))
            for name, value in [("task", self.task), ("variant", "")]
        }
        for section, settings in {**SECTIONS, "synth": self.synth}.items():
            defaults, hints = settings(), typing.get_type_hints(settings)
            for name, declared in declarations(settings).items():
                if declared.task not in (None, self.task):
                    continue
                field = f"{section}.{name}".lstrip(".")
                default = self.paper.get(field, getattr(defaults, name))
                found[field] = Field(default, _kind_of(hints[name]), declared)
                if declared.sweep:
                    values = each(declared.rule, length=range(257))
                    found[f"sweep.{name}"] = Field((), tuple, declared._replace(rule=values))
        return found

    def earlier_values(self, variant: str) -> dict[str, Any]:
        """Returns what one of our variants had in earlier releases, where that has changed."""
        now = self.variants.get(variant, {})
        then = self.earlier.get(variant, now)
        changed = {f: then.get(f, self.fields[f].default) for f in now if then.get(f) != now[f]}
        return changed | {f: self.fields[f].default for f in self.additions if f in now}

    def get_config(self, variant: str = "") -> ConfigDict:
        """Returns a variant's config, or with none the paper's. No field can be added to it."""
        require(
            not variant or variant in self.variants,
            f"--config: {self.task} has no variant {variant!r}. "
            f"Use one of {', '.join(self.variants)}.",
        )
        values = {**self.variants.get(variant, {}), "variant": variant}
        left_open = (*self.earlier_values(variant), *self.always_open) * (variant in OUR_VARIANTS)
        left_open += self.planned * (variant in PLANNED_VARIANTS)
        plain: dict[str, Any] = {}
        for field, (default, kind, _) in self.fields.items():
            section, _, name = field.rpartition(".")
            reference = Open if field in left_open else FieldReference
            holder = plain.setdefault(section, {}) if section else plain
            holder[name] = {} if kind is dict else reference(values.get(field, default), kind)
        config = ConfigDict(plain).lock()
        for field in (field for field, own in self.fields.items() if own.kind is dict):
            config[field.partition(".")[0]].options = ConfigDict(type_safe=False)  # not locked
        return config

    def check_fields(self, config: ConfigDict) -> None:
        """Checks each field by its own rule. Those of `synth` are checked when they are used."""
        for field, value in flatten(config).items():
            require(
                field in self.fields, f"The {self.task} config has no field {field}. Remove it."
            )
            default, _, declared = self.fields[field]
            require(value is not None or default is None, f"{field} is not set, but needs a value.")
            if value is not None and not field.startswith("synth."):
                declared.rule.check(field, value)


def _kind_of(hint: Any) -> type:
    """The plain type of an annotation such as `int | None`, `tuple[int, ...]` or a `Literal`."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if type(None) in arguments:
        return _kind_of(arguments[0])
    return str if origin is typing.Literal else origin or hint
