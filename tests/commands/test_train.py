import json
import shutil

import numpy as np
import pytest

import seldjax
from seldjax import configs, get_config
from seldjax.runs.resume import default_workdir
from seldjax.runs.setup import resolve
from tests.support import LONGER, slow, tiny, tiny_flags


@pytest.fixture
def train(command, datasets, tmp_path):
    def run(task="seld", more=None, *others, root=None, workdir="run", code=0):
        flags = tiny_flags(task, root or datasets[task], more)
        return command(*flags, "--workdir", tmp_path / workdir, *others, code=code)

    return run


@pytest.mark.parametrize(
    ("task", "score", "least"), [("seld", "lr", 0.3), ("sed", "segment_f1", 0.5)]
)
def test_a_run_learns_and_its_folder_holds_everything(runs, task, score, least):
    run = runs[task]
    assert run.metrics["test"][score] > least
    assert run.evaluate() == run.metrics["test"]
    assert run.history[-1]["step"] == 1500
    assert run.history[-1]["loss"] < run.history[0]["loss"] / 2
    names = {path.name.partition(".out.")[0] for path in run.workdir.iterdir()}
    assert names >= {"config.json", "checkpoints", "events", "curves.png", "example.png"}


def test_a_fresh_model_finds_events(runs):
    assert runs["sed"].metrics["test"]["intersection_f1"] > 0.4


@pytest.mark.parametrize(
    "more",
    [{}, slow({"model.tracks": 3, "predict.swaps": True})],
    ids=["one_track", "three_tracks"],
)
def test_a_fresh_model_finds_classes_and_directions(more, scenes, tmp_path):
    wider = {"model.width": 48, "train.batch_size": 8}
    muon = {"train.optimiser": "muon_adam", "train.steps": 600}
    run = seldjax.train(tiny("seld", scenes, LONGER | wider | muon | more), tmp_path)
    assert run.task.views == (16 if more else 1)
    assert run.metrics["test"]["le"] < 20  # chance is 90 degrees
    assert run.metrics["test"]["f"] > 0.7
    assert run.evaluate() == run.metrics["test"]


def test_progress_then_a_table_that_names_its_folds(train):
    output = train()
    for text in (
        "format foa",
        "audio s/s",
        "left",
        "test (fold 6): 3 of 3 clips",
        "overall",
        "siren",
    ):
        assert text in output
    again = train()
    assert "audio s/s" not in again
    assert again.splitlines()[-1] == output.splitlines()[-1]


def test_a_finished_run_prints_its_scores_without_its_features(train, tmp_path):
    first = train()
    again = train("seld", {"data.cache_dir": tmp_path / "empty"})
    assert again.splitlines()[-1] == first.splitlines()[-1]
    assert not (tmp_path / "empty/features").exists()


def test_a_resume_takes_moved_data_and_more_steps_but_no_other_change(train, datasets, tmp_path):
    train()
    moved = shutil.copytree(datasets["seld"], tmp_path / "moved")
    more = {"train.steps": 8, "data.cache_dir": tmp_path / "cache", "train.checkpoint_seconds": 0}
    assert "Resuming at step 6 of 8" in train("seld", more, root=moved)
    assert sorted(p.name for p in (tmp_path / "run/checkpoints").iterdir()) == ["7", "8"]
    saved = (tmp_path / "run/metrics.json").read_text()
    assert "seed was 0, now 1" in train("seld", more | {"seed": 1}, code=2)
    assert "gave 8 steps, now 6" in train(code=2)
    assert "task was 'seld'" in train("sed", code=2)
    labels = next(moved.rglob("fold1*.csv"))
    labels.write_text(labels.read_text().partition("\n")[2])
    assert "train data: 1 changed" in train("seld", more, root=moved, code=2)
    assert (tmp_path / "run/metrics.json").read_text() == saved


def test_the_default_folder_ignores_what_a_resume_may_change():
    def folder(**fields):
        return default_workdir(get_config("seld:small", fields))

    assert folder() == folder(**{"train.epochs": 99, "data.root": "elsewhere"}) != folder(seed=1)
    assert folder().path.name.startswith("seld-small-")


def test_a_bare_config_is_the_demo_only_without_data(command, tmp_path):
    assert resolve(get_config("seld", {"seed": 3})) == get_config("seld:demo", {"seed": 3})
    assert resolve(get_config("sed", {"data.root": tmp_path})).model.kernels == (3, 5)
    flags = tiny_flags("seld")[1:]
    output = command("--config", "configs/seld.py", *flags, "--workdir", tmp_path / "run")
    assert output.startswith("This is the demo")
    assert not configs.is_bare(seldjax.load(tmp_path / "run").config)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--config=seld", "--config.data.root=nowhere"], "nowhere"),
        (["--config=seld", "--config.data.root="], "data.root"),
        (["--config=seld:small"], "data.root"),
        (["--config=seld:huge"], "no variant 'huge'"),
        (["--config=missing.py"], "missing.py"),
        (["--config=seld", "--config.train.batchsize=2"], "Did you mean train.batch_size"),
        (["--config=seld", "--config.train.batch_size=0"], "train.batch_size"),
        (["--config=seld", "--config.train.steps=1.5"], "train.steps"),
        (["--config=seld", "--config.train.learning_rate=nan"], "train.learning_rate"),
        (["--config=seld", "--config.model.block=vgg"], "model.block"),
        (["--config=seld", "--config.features.hop=400"], "features.hop"),
        (["--config=seld", "--config.sweep.dropout=0.1,2"], "sweep.dropout"),
        (["--config=sed", "--config.model.bin_pools=3,2,2"], "model.bin_pools"),
        (["--config=sed", "--bogus"], "--bogus"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_run(command, tmp_path, flags, named):
    message = command(*flags, "--workdir", tmp_path / "run", code=2)
    assert named in message
    assert len(message.splitlines()) <= 2
    assert not (tmp_path / "run").exists()


def test_other_files_and_the_dataset_are_left_alone(train, datasets, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/metrics.json").write_text("mine")
    assert "is not a run" in train(code=2)
    assert (tmp_path / "run/metrics.json").read_text() == "mine"
    inside = {"data.cache_dir": datasets["seld"] / "cache"}
    assert "inside the dataset" in train("seld", inside, workdir="other", code=2)


def test_with_nothing_held_out_the_final_weights_are_kept(train, tmp_path):
    output = train("seld", {"data.val_folds": "", "data.test_folds": "()"})
    assert "train 18" in output
    assert json.loads((tmp_path / "run/metrics.json").read_text())["step"] == 6


def test_a_copy_of_a_test_recording_is_not_trained_on(train, datasets, tmp_path):
    root = shutil.copytree(datasets["seld"], tmp_path / "data")
    shutil.copy(next(root.glob("foa_dev/*/fold6*")), next(root.glob("foa_dev/*/fold1*")))
    assert "Left 1 train recordings out" in train(root=root)


def test_missing_audio_is_counted_and_listed(train, datasets, tmp_path):
    root = shutil.copytree(datasets["sed"], tmp_path / "data")
    gone = min((root / "audio/validation").glob("*.wav"))
    gone.unlink()
    assert "3 of 4 clips" in train("sed", root=root)
    assert gone.name in (tmp_path / "run/missing_audio.txt").read_text()


def test_a_diverging_run_says_so(train):
    assert "train.learning_rate" in train("seld", {"train.learning_rate": 1e38}, code=2)


@pytest.mark.slow
def test_profile_writes_a_trace(train, tmp_path):
    train("seld", None, "--profile")
    assert list((tmp_path / "run/profile").rglob("*.xplane.pb"))


@pytest.mark.parametrize(
    ("task", "more"),
    [
        ("seld", {"model.head": "two_branch", "loss.masked": True, "data.format": "mic"}),
        (
            "sed",
            {
                "augment.fastest": 1.5,
                "augment.mixup": 0.5,
                "augment.mix": 0.5,
                "predict.boxes_seconds": 0.5,
            },
        ),
    ],
)
def test_other_recipes_train_and_are_scored(task, more, datasets, tmp_path):
    run = seldjax.train(tiny(task, datasets[task], more), tmp_path)
    assert np.isfinite([row["loss"] for row in run.history]).all()
    assert run.evaluate() == run.metrics["test"]


@pytest.mark.parametrize("task", ["seld", "sed"])
@pytest.mark.slow
def test_the_best_recipe_trains_and_is_scored(task, datasets, tmp_path):
    fields = {"train.steps": 2, "train.batch_size": 4, "data.held_out": 0.25}
    run = seldjax.train(
        get_config(f"{task}:best", fields | {"data.root": datasets[task]}), tmp_path
    )
    assert np.isfinite([row["loss"] for row in run.history]).tolist() == [True, True]
    assert run.evaluate() == run.metrics["test"] != {}


def test_distance_goes_from_synth_to_the_2024_score(command, tmp_path):
    more = {"model.distance": True, "predict.threshold": 0.01}
    seldjax.synthesise(tiny("seld", more=more), tmp_path / "data")
    run = seldjax.train(tiny("seld", tmp_path / "data", more), tmp_path / "run")
    assert list(run.metrics["test"]) == ["er", "f", "le", "lr", "rde", "seld"]
    seldjax.predict_files(run, tmp_path / "data/foa_dev/dev-test", tmp_path / "out")
    report = seldjax.score(
        tmp_path / "data/metadata_dev", tmp_path / "out", metric="dcase2024", classes=6
    )
    assert report.overall == pytest.approx(run.metrics["test"])


def test_fine_tuning_starts_from_the_parent_under_a_new_head(runs, datasets, tmp_path):
    parent = runs["sed"]
    root = shutil.copytree(datasets["sed"], tmp_path / "data")
    (root / "classes.txt").write_text("\n".join([*parent.classes, "extra"]))
    more = {"train.init_from": parent.workdir, "train.learning_rate": 1e-9, "train.steps": 1}
    child = seldjax.train(tiny("sed", root, more), tmp_path / "child")
    old, new = (run.members[0].models.weights.params for run in (parent, child))
    kept = [
        n for n in new if new[n].shape == old[n].shape and np.allclose(new[n], old[n], atol=1e-6)
    ]
    assert kept == [name for name in new if not name.startswith("head.")]


def test_what_a_parent_trained_on_is_not_held_out(train, runs):
    more = {
        "train.init_from": runs["seld"].workdir,
        "data.train_folds": (2, 3),
        "data.test_folds": "1",
    }
    assert "trained on 3 of the 3 test recordings" in train("seld", more, code=2)


def test_evaluate_knows_training_data_by_content(command, runs, datasets, tmp_path):
    root = shutil.copytree(datasets["seld"], tmp_path / "data")
    arguments = ["evaluate", "--workdir", runs["seld"].workdir, "--data", root, "--json"]
    scores = json.loads(command(*arguments, "--metric=dcase2022", "--intervals"))
    assert scores["seld_low"] <= scores["seld_high"]  # corrected for bias, it may miss the score
    shutil.copy(next(root.glob("foa_dev/*/fold1*")), next(root.glob("foa_dev/*/fold6*")))
    assert "not held out" in command(*arguments, code=2)


def test_inspect_says_what_training_needs(command, datasets):
    output = command("inspect", *tiny_flags("sed", datasets["sed"]))
    assert "Training takes 6 steps" in output
    assert "GB of training data" in output
