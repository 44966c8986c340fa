import json
import re

import pytest

from seldjax import get_config
from seldjax.configs import from_plain, sed, seld
from seldjax.configs.fields import flatten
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


def test_the_docs_name_every_field():
    page = (REPOSITORY / "docs/config.md").read_text()
    named = set(re.findall(r"`([\w.]+)`", page))
    fields = {*flatten(get_config("seld")), *flatten(get_config("sed"))}
    described = {f for f in fields if not f.startswith(("synth.", "sweep."))}
    assert {f for f in described if f not in named and f.partition(".")[2] not in named} == set()
