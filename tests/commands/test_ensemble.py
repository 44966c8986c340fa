import dataclasses
import json
import shutil

import numpy as np
import pytest

import seldjax
from tests.support import slow, tiny


@pytest.mark.parametrize("task", ["seld", slow("sed")])
def test_an_ensemble_holds_its_members_and_trusts_the_trained_one(
    task, command, runs, datasets, tmp_path
):
    other = {"train.replicas": 2, "model.block": "cnn", "train.window": 30}
    raw = seldjax.train(tiny(task, datasets[task], other), tmp_path / "raw")
    assert [r["seed"] for r in raw.metrics["replicas"]] == [0, 1]
    assert raw.evaluate() == raw.metrics["replicas"][raw.metrics["replica"]]["test"]
    arguments = [
        "ensemble",
        "--members",
        f"{raw.workdir},{runs[task].workdir}",
        "--workdir",
        tmp_path / "all",
    ]
    assert command(*arguments) == command(*arguments)
    shutil.rmtree(raw.workdir)
    ensemble = seldjax.load(tmp_path / "all")
    np.testing.assert_allclose(ensemble.class_weights.sum(axis=0), 1)
    assert ensemble.class_weights.mean(axis=1).argmax() == 2
    assert ensemble.evaluate() == ensemble.metrics["test"]
    assert ensemble.metrics["members"][2]["test"] == pytest.approx(runs[task].metrics["test"])


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        slow({"data.format": "mic"}, "other features"),
        ({"data.train_folds": (1, 5), "data.val_folds": (2,)}, "trained on 3 of the 3 val"),
        ({"data.val_folds": (6,), "data.test_folds": (5,)}, "tuned on 3 of the 3 test"),
    ],
)
def test_a_member_that_does_not_fit_is_refused(more, reason, command, runs, datasets, tmp_path):
    seldjax.train(tiny("seld", datasets["seld"], more), tmp_path / "other")
    members = f"{runs['seld'].workdir},{tmp_path / 'other'}"
    assert reason in command(
        "ensemble", "--members", members, "--workdir", tmp_path / "all", code=2
    )
    assert not (tmp_path / "all").exists()


def test_an_ensemble_never_replaces_a_run(command, runs):
    workdir = runs["seld"].workdir
    assert "another run" in command("ensemble", "--members", workdir, "--workdir", workdir, code=2)


@pytest.mark.slow
def test_out_of_fold_weights_come_from_models_that_left_each_part_out(command, datasets, tmp_path):
    more = {"train.replicas": 2, "data.train_folds": (1, 2)}
    run = seldjax.train(tiny("seld", datasets["seld"], more), tmp_path / "run")
    arguments = [
        "ensemble",
        "--members",
        run.workdir,
        "--workdir",
        tmp_path / "all",
        "--out-of-fold",
    ]
    assert "cross-validate" in command(*arguments, code=2)
    command("cross-validate", "--workdir", run.workdir, "--parts", 2)
    parts = [json.loads(p.read_text()) for p in sorted(tmp_path.glob("run/*/*/data.json"))]
    assert [{n[:5] for n in part["splits"]["train"]} for part in parts] == [{"fold2"}, {"fold1"}]
    assert "an ensemble of 2" in command(*arguments)


@pytest.mark.slow
def test_a_run_can_predict_with_the_mean_of_its_replicas(datasets, tmp_path):
    fields = {"train.replicas": 2, "predict.all_replicas": True, "predict.tune": False}
    run = seldjax.train(
        tiny("sed", datasets["sed"], fields | {"predict.median_seconds": 0}), tmp_path / "run"
    )
    assert run.evaluate() == run.metrics["test"] != run.metrics["replicas"][0]["test"]
    clip, members = next(datasets["sed"].rglob("*.wav")), run.members[0]
    alone = [
        dataclasses.replace(run, members=[members.only(k)], class_weights=run.class_weights[:1])
        .predict(clip)
        .scores
        for k in range(2)
    ]
    np.testing.assert_allclose(run.predict(clip).scores, np.mean(alone, axis=0), atol=1e-6)
    child = tiny("sed", datasets["sed"], {"train.init_from": run.workdir, "train.steps": 1})
    assert len(seldjax.train(child, tmp_path / "child").class_weights) == 1
