import json

import pytest

from seldjax import UserError, get_config
from seldjax.commands import flags
from seldjax.configs import from_plain, sed, seld
from seldjax.configs.fields import flatten, override
from seldjax.configs.reference import tables
from seldjax.runs.folder import RunFolder
from seldjax.runs.resume import default_workdir
from seldjax.tasks import TASKS
from tests.support import REPOSITORY

NAMES = [f"seld:{v}" for v in seld.VARIANTS] + [f"sed:{v}" for v in sed.VARIANTS]


@pytest.mark.parametrize("name", NAMES)
def test_every_variant_is_valid_in_its_file_and_survives_saving(name):
    config, (task, variant) = get_config(name), name.split(":")
    TASKS[task].check(config)
    assert get_config(f"{REPOSITORY}/configs/{task}.py:{variant}") == config
    assert from_plain(json.loads(json.dumps(config.to_dict()))) == config


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("train.steps", "1e3", 1000),
        ("train.learning_rate", "1", 1.0),
        ("data.stream", "True", True),
        ("data.root", "2021", "2021"),
        ("data.train_folds", "3", (3,)),
        ("data.train_folds", "1,2", (1, 2)),
        ("data.train_folds", "[1, 2]", (1, 2)),
        ("data.val_folds", "", ()),
        ("data.val_folds", "()", ()),
        ("data.extra_roots", "/a b,c", ("/a b", "c")),
        ("data.extra_roots", "('data/1',)", ("data/1",)),
    ],
)
def test_text_is_read_as_the_fields_type(field, text, value):
    assert flatten(get_config("seld", {field: text}))[field] == value


def test_the_docs_have_the_declared_fields():
    page = (REPOSITORY / "docs/config.md").read_text()
    assert page.endswith(f"{tables()}\n"), "Paste in: python -m seldjax.configs.reference"


def test_help_gives_a_configs_values_ranges_and_meanings(capsys):
    with pytest.raises(SystemExit):
        flags.parse(["--config", "sed:small", "--help"])
    shown = " ".join(capsys.readouterr().out.split())
    assert "--config.model.width=64 The temporal module's width (2 to 8,192)" in shown
    assert "--config.features.hop=256 (or as planned)" in shown


def test_options_take_any_plain_field_and_survive_saving():
    config = get_config("sed", {"model.options.size": "32", "model.options.gate": "relu"})
    config.model.options.rate = 0.5
    config.augment.options = {"mine": {"sizes": [1, 2], "name": "3"}}
    config = override(config, {"augment.options.mine.on": "true", "train.options": "{'b2': 0.9}"})
    fields = flatten(from_plain(json.loads(json.dumps(config.to_dict()))))
    assert fields["model.options"] == {"size": 32, "gate": "relu", "rate": 0.5}
    assert fields["augment.options"] == {"mine": {"sizes": (1, 2), "name": "3", "on": True}}
    assert fields["train.options"] == {"b2": 0.9}
    with pytest.raises(AttributeError):
        config.model.size = 32


@pytest.mark.parametrize("value", [3, "width", {"a.b": 1}, {"layer": len}, {"rate": float("nan")}])
def test_options_that_are_not_plain_are_refused(value):
    with pytest.raises(UserError, match=r"model\.options"):
        TASKS["sed"].check(get_config("sed", {"model.options": value}))


def test_a_new_field_renames_no_folder_and_a_changed_one_does(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    before = default_workdir(get_config("seld:resnet"))
    assert default_workdir(get_config("seld:resnet", {"model.width": 256})) != before
    monkeypatch.setitem(seld.RECIPES.fields, "model.new", seld.RECIPES.fields["model.layers"])
    assert get_config("seld:resnet").model.new == 2
    assert default_workdir(get_config("seld:resnet")) == before


def test_a_run_is_found_under_an_earlier_name(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, variant in [("seld-mse-00000000", "resnet"), ("seld-mse-11111111", "mse")]:
        RunFolder.at(f"runs/{name}").write_config(get_config(f"seld:{variant}"), [])
    assert default_workdir(get_config("seld:mse")).path.name == "seld-mse-11111111"


def test_an_addition_to_one_recipe_renames_no_others_folder(tmp_path):
    found = default_workdir(get_config("seld:small"), str(tmp_path))
    assert found.path.name == "seld-small-c9069267"  # as in 0.5.0
