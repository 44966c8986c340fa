"""The commands and the code that the docs show, with tiny networks and data."""

import csv
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import seldjax
from seldjax.commands import flags
from seldjax.decoding.accdoa import to_events
from seldjax.formats.audio import write_wav
from seldjax.formats.classes import read_classes
from seldjax.formats.event_tables import read_events
from seldjax.formats.positions import read_array
from seldjax.formats.seld_labels import read_frames
from seldjax.geometry import to_cartesian
from seldjax.tasks import TASKS
from tests.support import REPOSITORY, plane_wave, slow, tiny, tiny_fields

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def commands(page):
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if found := re.match(r"(?:seldjax|python -m seldjax\S*) (.*)", line):
                yield shlex.split(found[1], comments=True)


def shrunk(words, more=None):
    parsed = flags.parse(words)
    if not getattr(parsed, "config", None) or parsed.command == "features":
        return words
    task = seldjax.get_config(parsed.config).task
    fields = tiny_fields(task, more=more) | {"features.average": 5 if task == "seld" else 2}
    return [*words, *(f"--config.{name}={value}" for name, value in fields.items())]


@pytest.fixture
def users_folder(datasets, tmp_path, monkeypatch):
    """Where the pages' datasets are: the challenges' layouts, and a user's own."""
    monkeypatch.chdir(tmp_path)
    seld, sed = datasets["seld"], datasets["sed"]
    (tmp_path / "configs").symlink_to(REPOSITORY / "configs")
    (tmp_path / "tau").symlink_to(seld)
    (tmp_path / "desed").symlink_to(sed)
    classes = read_classes(seld / "classes.txt")
    park = {
        f"{path.stem.replace('fold', 'take')}.wav": (
            next(seld.glob(f"foa_dev/*/{path.stem}.wav")),
            to_events(read_frames(path), classes, 4.0),
        )
        for path in sorted(seld.glob("metadata_dev/*/*.csv"))
    }
    strong = read_events(next(sed.glob("metadata/train/*/*.tsv")))
    garden = {name: (next(sed.rglob(name)), events) for name, events in strong.items()}
    for folder, recordings, columns in [("park", park, 5), ("garden", garden, 3)]:
        (tmp_path / folder).mkdir()
        rows = [["split", "file", *seldjax.Event._fields[:columns]]]
        for index, (name, (audio, events)) in enumerate(recordings.items()):
            shutil.copy(audio, tmp_path / folder / name)
            split = ["val", "test", "train", "train"][index % 4]
            rows += [[split, name, *event[:columns]] for event in events] or [[split, name]]
        with (tmp_path / folder / "events.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)


@pytest.mark.parametrize("name", ["README.md", slow("docs/commands.md"), slow("docs/own-data.md")])
@pytest.mark.usefixtures("users_folder")
def test_a_walk_through_runs(name, command):
    outputs = [command(*shrunk(words)) for words in commands(REPOSITORY / name)]
    assert any(outputs)


def test_a_bank_and_positions_give_located_events(command, tmp_path, monkeypatch):
    page, rng = REPOSITORY / "docs/arrays.md", np.random.default_rng(0)
    monkeypatch.chdir(tmp_path)
    Path("mics.csv").write_text(blocks(page, "csv")[0])
    for take in range(3):
        write_wav(Path(f"sounds/noise/{take}.wav"), rng.normal(0, 0.1, 48_000), 24_000)
    below = plane_wave(read_array("mics.csv"), to_cartesian(120, -20), 96_000)
    below[:36_000] = below[72_000:] = 0
    write_wav(Path("meeting.wav"), below + rng.normal(0, 0.003, below.shape), 24_000)
    more = {"train.steps": 400, "train.epoch_steps": 400, "train.learning_rate": 0.01}
    more |= {"synth.train_scenes": 60, "synth.reverb_seconds": "0,0"}
    synth, train, predict = commands(page)
    command(*shrunk(synth, more))
    Path("mics.csv").unlink()
    assert "The array is flat, so all directions are folded" in command(*shrunk(train, more))
    command(*predict)
    events = read_events(Path("located/events.csv"))["meeting.wav"]
    event = max(events, key=lambda event: event.offset - event.onset)
    assert event[:2] == pytest.approx((1.5, 3), abs=0.3)
    assert abs(event.azimuth - 120) < 20
    assert event.elevation > 0


def test_the_page_on_a_trained_run_runs(runs, datasets, command, tmp_path, monkeypatch):
    page = REPOSITORY / "docs/after-training.md"
    monkeypatch.chdir(tmp_path)
    shutil.copytree(runs["seld"].workdir, "runs/one")
    Path("field").symlink_to(datasets["seld"] / "foa_dev/dev-val")
    assert all(command(*words) for words in commands(page))
    exec("".join(blocks(page, "python")), names := {})
    assert names["last"] == []
    assert len([*Path("pictures").glob("*_1-3.png")]) == 3


@pytest.mark.usefixtures("users_folder")
def test_the_python_page_runs(monkeypatch):
    get_config = seldjax.get_config
    monkeypatch.setattr(
        seldjax, "get_config", lambda name, _: get_config(name, tiny_fields("seld"))
    )
    names = {}
    exec("".join(blocks(REPOSITORY / "docs/python.md", "python")), names)
    assert names["events"] == []
    assert "no swaps" in str(names["ablation"].table())
    assert (names["masked"].shape, names["batch"].shape) == ((1, 100, 64, 7), (8, 100, 64, 1))


@pytest.mark.slow
def test_the_page_on_extending_runs(datasets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = tiny("seld", datasets["seld"])
    monkeypatch.setattr(seldjax, "get_config", lambda *_: config)
    exec("".join(blocks(REPOSITORY / "docs/extending.md", "python")), {"__name__": "__main__"})
    networks = [seldjax.load(run).config.model.network for run in tmp_path.glob("runs/mine/*")]
    assert sorted(networks) == ["crnn", "mine"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_is_valid_and_every_link_leads_somewhere(page, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    for parsed in map(flags.parse, commands(page)):
        if getattr(parsed, "config", None):
            config = seldjax.get_config(parsed.config, parsed.overrides)
            TASKS[config.task].check(config)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
