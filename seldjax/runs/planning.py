"""Settling the fields that a recipe leaves open: from the data, a parent run or the saved run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from seldjax.configs import get_config
from seldjax.configs.fields import build, flatten, open_fields, override
from seldjax.configs.plan import Choice
from seldjax.configs.recipes import OUR_VARIANTS, PLANNED_VARIANTS
from seldjax.configs.reference import shown
from seldjax.datasets.dataset import Dataset
from seldjax.datasets.fingerprint import fingerprint
from seldjax.display.phrases import printable, some
from seldjax.errors import require
from seldjax.features.added import chosen_features
from seldjax.features.spec import FeatureSpec
from seldjax.runs.folder import PLAN, RunFolder
from seldjax.tasks import TASKS

_KEPT = "the recipe's"
_MOST_FOR_GCC = 8  # microphones, since GCC-PHAT has a map for each pair


class Plan(NamedTuple):
    """A config with every field settled, and how each was."""

    config: ConfigDict  # with no field left open
    choices: dict[str, Choice]  # for each field that was
    notes: list[str]  # on what the settings cannot do

    @classmethod
    def of(cls, config: ConfigDict, choices: Mapping[str, Choice], notes: list[str]) -> "Plan":
        """Closes a config's open fields with these choices, or else with the recipe's values."""
        fields = flatten(config)
        made = {f: choices.get(f) or Choice(fields[f], _KEPT) for f in open_fields(config)}
        made = {f: c._replace(reason=_KEPT) if c.value == fields[f] else c for f, c in made.items()}
        return cls(override(config, {field: c.value for field, c in made.items()}), made, notes)

    def to_plain(self) -> dict[str, Any]:
        """Returns the contents of `plan.json`."""
        return {field: choice._asdict() for field, choice in self.choices.items()}

    def lines(self) -> list[str]:
        """Lists each choice that differs from the recipe, with its reason, and then the notes."""
        rows = [
            f"  {field}={shown(value)}".ljust(36) + f"  {printable(reason)}"
            for field, (value, reason) in self.choices.items()
            if reason != _KEPT
        ]
        title = "Planned for this data (a field that you set wins, and the rest keep the recipe's):"
        return [title] * bool(rows) + rows + self.notes


def plan_new_run(config: ConfigDict, dataset: Dataset, parent: ConfigDict | None = None) -> Plan:
    """Plans for a dataset, or takes the plan of the `parent` run that training starts from.

    A challenge's dataset keeps the recipe's values. The papers' variants leave nothing open, and
    are refused on a user's dataset if they cannot hear or resolve its labels.
    """
    left_open = open_fields(config)
    choices = _untuned(config) | _for_array(dataset) | _without_swaps(config, dataset)
    task, data = TASKS[config.task], None
    if dataset.is_custom:
        training = dataset.splits["train"].recordings
        data = fingerprint(training, dataset.classes, config.data.get("channel"))
    if parent is not None and parent.task == config.task:
        theirs, inherited = flatten(parent), task.recipes.planned
        inherited += tuple(field for field in left_open if field.startswith("features."))
        choices |= {f: Choice(theirs[f], "as in train.init_from") for f in inherited}
    elif data and config.variant in PLANNED_VARIANTS:
        recipe = flatten(get_config(f"{config.task}:{config.variant}"))
        choices |= task.plan(data, flatten(config), recipe, left_open)
    made = Plan.of(config, choices, [])
    if data is None:
        return made
    found = task.shortcomings(data, flatten(made.config))
    require(
        not found or config.variant in OUR_VARIANTS,
        f"The paper's settings do not suit these labels: {'; '.join(found)}.\n"
        f"Set those fields, or use --config {config.task}:medium, which plans them from the data.",
    )
    notes = [f"With these settings {shortcoming}." for shortcoming in found]
    if data.activity and not any(each.band for each in data.classes):
        notes.append("No class stands out from the sound around it. Check the labels' times.")
    return made._replace(notes=notes)


def _untuned(config: ConfigDict) -> dict[str, Choice]:
    """Tuning would replace the decoding that the user has set, so by default it is then off."""
    left_open = open_fields(config)
    decoding = TASKS[config.task].recipes.decoding
    given = [field for field in decoding if field not in left_open]
    return {"predict.tune": Choice(False, f"you set {given[0]}")} if given else {}


def _for_array(dataset: Dataset) -> dict[str, Choice]:
    """What our recipes change for the microphones, or for the challenge that they are of."""
    if dataset.metric == "dcase2025":
        return {"model.distance": Choice(True, "the stereo challenge scores it")}
    array = dataset.array
    if not (dataset.layouts == ("mic",) and dataset.knows_array and array.aperture):
        return {}
    choices = {
        "augment.reverb": Choice(0.0, "a tail shortens the delays, as elevation does"),
        "predict.swaps": Choice(True, "their mean has no lean to one side"),
    }
    # A flat array or a line tells one angle by the delays' size, which GCC-PHAT keeps in noise.
    if len(array.axes) == 3 or len(array) > _MOST_FOR_GCC:
        choices["features.parts"] = Choice(("log_mel", "salsa_lite"), "it suits this array")
    return choices


def _without_swaps(config: ConfigDict, dataset: Dataset) -> dict[str, Choice]:
    """Turns channel swaps off where they would give wrong labels, unless the user set them."""
    parts = chosen_features(build(FeatureSpec, config.features))
    if directional := [part.name for part in parts if part.traits["directional"]]:
        cause = f"a swap may change the feature {some(directional)}"
        remedy = "if none does, register it with directional=False"
    elif "mic" in dataset.layouts and not dataset.knows_array:
        cause = "the array's positions are not known"
        remedy = "to swap, set data.array"
    else:
        return {}
    fields, left_open = flatten(config), open_fields(config)
    off = {"augment.swap": 0.0, "predict.swaps": False, "sweep.swap": ()}
    given = [field for field in off if fields.get(field) and field not in left_open]
    require(not given, f"{some(given)} swaps channels, but {cause}. Set it to 0 or, {remedy}.")
    return {field: Choice(value, f"{cause}; {remedy}") for field, value in off.items()}


def plan_of_saved_run(config: ConfigDict, folder: RunFolder) -> Plan:
    """Returns the plan that a run started with. A field that was set then is not filled in."""
    then = flatten(folder.read_config())
    if folder.has(PLAN):
        saved = folder.read_json(PLAN, lambda plain: {f: Choice(**c) for f, c in plain.items()})
        # A run that began before its recipe changed goes on as it began.
        earlier = TASKS[config.task].recipes.earlier_values(config.variant)
        kept = [field for field, value in earlier.items() if then[field] == value]
    else:  # format 1
        saved, kept = {}, open_fields(config)
    values = flatten({field: choice.value for field, choice in saved.items()})
    choices = {f: Choice(then[f], "as the run was started") for f in kept}
    return Plan.of(config, choices | {f: c._replace(value=values[f]) for f, c in saved.items()}, [])
