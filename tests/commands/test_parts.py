"""Parts of a user's own: networks, features, augmentations, losses and optimisers."""

import json
import runpy

import jax
import jax.numpy as jnp
import librosa
import numpy as np
import optax
import pytest
from flax import nnx

import seldjax
from seldjax.features.added import at_frame_rate
from seldjax.formats.audio import write_wav
from seldjax.models.network import NETWORKS
from seldjax.runs.saved_parts import REGISTRIES
from tests.support import (
    assert_the_same,
    finish,
    first_steps,
    in_float32,
    slow,
    start,
    tiny,
    tiny_flags,
    trainer_of,
)

MODULE = """
import optax
from flax import nnx
import seldjax

class Net(nnx.Module):
    def __init__(self, bins, maps, time_pool, rngs, width=8):
        self.conv = nnx.Conv(maps, width, (time_pool, bins), (time_pool, bins), rngs=rngs)
        self.norm = nnx.BatchNorm(width, momentum=0.9, rngs=rngs)
        self.dropout = nnx.Dropout(0.25, rngs=rngs)
        self.gru = nnx.RNN(nnx.GRUCell(width, width, rngs=rngs))

    def __call__(self, x):
        return self.gru(self.dropout(nnx.relu(self.norm(self.conv(x))))[:, :, 0])

def scaled_noise(key, features, labels, size=0.1):
    import jax
    return features + size * jax.random.normal(key, features.shape), labels

seldjax.register_network("mine", Net)
seldjax.register_augmentation("noise", scaled_noise)
seldjax.register_loss("absolute", lambda outputs, labels: abs(outputs - labels).mean())
seldjax.register_optimiser("sgd", optax.sgd)
"""
MINE = {"model.network": "mine", "model.options.width": 6}
ALL = MINE | {"augment.parts": ["noise"], "loss.function": "absolute", "train.optimiser": "sgd"}
ALL |= {"train.options.momentum": 0.9, "train.clip_norm": 1.0}


@pytest.fixture(autouse=True)
def define(tmp_path, monkeypatch):
    """Runs the module, perhaps edited, and forgets every user's part after the test."""
    monkeypatch.chdir(tmp_path)
    before = {kind: dict(registry) for kind, registry in REGISTRIES.items()}

    def run(old="", new=""):
        (tmp_path / "mine.py").write_text(MODULE.replace(old, new))
        runpy.run_path("mine.py", run_name="mine")

    run()
    yield run
    for kind, registry in REGISTRIES.items():
        registry.clear()
        registry.update(before[kind])


def test_a_stock_network_is_ablated_and_trained_again_after_an_edit(define, datasets, capsys):
    config, arms = tiny("sed", datasets["sed"]), {"mine": MINE}
    first = seldjax.ablate(config, arms, "runs", seeds=2).runs["mine"]
    weights = first.members[0].models.weights
    assert weights.params["head.frames.layers.0.kernel"].shape[1] == 6
    assert abs(weights.stats["body.norm.mean"]).max() > 0
    assert first.evaluate() == first.metrics["test"]  # so dropout is off
    capsys.readouterr()
    define("import optax", "# A comment.\nimport optax")
    assert seldjax.ablate(config, arms, "runs", seeds=2).runs["mine"].workdir == first.workdir
    assert "Training" not in capsys.readouterr().out
    define("nnx.relu", "nnx.gelu")
    edited = seldjax.ablate(config, arms, "runs", seeds=2).runs["mine"]
    assert edited.workdir != first.workdir
    assert edited.history != first.history
    assert first.evaluate() == first.metrics["test"]  # by the code that it was trained with
    for call in (seldjax.load, lambda folder: seldjax.train(first.config, folder)):
        with pytest.raises(seldjax.UserError, match="another version of the network 'mine'"):
            call(first.workdir)
    seldjax.register_network("mine", NETWORKS["mine"].function, version=first.parts[0].version)
    assert seldjax.load(first.workdir).classes == first.classes


@pytest.mark.slow
def test_parts_resume_exactly_and_join_an_ensemble(define, datasets):
    fields = ALL | {"train.schedule": "plateau", "train.warmup": 0.0}
    whole = seldjax.train(tiny("seld", datasets["seld"], fields), "whole")
    seldjax.train(tiny("seld", datasets["seld"], fields | {"train.steps": 4}), "cut")
    assert seldjax.train(whole.config, "cut").history[-1] == whole.history[-1]
    ours = seldjax.train(tiny("seld", datasets["seld"]), "ours")
    ensemble = seldjax.fit_ensemble([whole, ours], "both")
    assert ensemble.evaluate() == ensemble.metrics["test"]
    define("size=0.1", "size=0.2")
    assert seldjax.load("whole").metrics == whole.metrics  # prediction needs no augmentation
    with pytest.raises(seldjax.UserError, match="augmentation 'noise'"):
        seldjax.train(whole.config, "whole")
    del NETWORKS["mine"]
    with pytest.raises(seldjax.UserError, match="--import mine"):
        seldjax.load("both")


@pytest.mark.slow
def test_stacked_and_swept_replicas_of_parts_are_single_runs():
    alone = ALL | {
        "seed": 1,
        "train.learning_rate": 0.3,
        "train.optimiser": "adam",
        "train.options": {},
    }
    swept = alone | {"seed": 0, "sweep.learning_rate": (0.1, 0.3), "sweep.clip_norm": (0.0, 1.0)}
    expected = first_steps(trainer_of(tiny("seld", more=alone)), 3)
    both = first_steps(trainer_of(tiny("seld", more=swept), in_float32(stack_replicas=True)), 3)
    assert_the_same([x[1:] for x in both], expected)


@pytest.mark.slow
def test_the_command_imports_parts_and_runs_them_on_two_devices(datasets):
    flags = tiny_flags("seld", datasets["seld"], ALL)
    assert "--import MODULE" in finish(start(*flags, "--workdir=run"), code=2)
    assert "2 x cpu" in finish(start(*flags, "--workdir=run", "--import=mine", devices=2))
    assert "--import mine" in finish(start("evaluate", "--workdir=run"), code=2)
    shown = finish(start("evaluate", "--workdir=run", "--import=mine.py", "--json"))
    assert json.loads(shown.splitlines()[-1]) == pytest.approx(
        seldjax.load("run").metrics["test"], abs=0.01
    )


def test_sgd_steps_by_the_rate_times_the_gradient():
    fields = {"train.optimiser": "sgd", "train.learning_rate": 0.5, "train.schedule": "plateau"}
    trainer = trainer_of(
        tiny("seld", more=fields | {"train.warmup": 0.0, "train.weight_decay": 0.0})
    )
    before = trainer.state().train_state.weights.params
    (measured,) = next(trainer.steps())
    moved = optax.tree.norm(optax.tree.sub(trainer.state().train_state.weights.params, before))
    assert float(moved) == pytest.approx(0.5 * float(measured["gradient_norm"][0]), rel=1e-3)


def own_mel(audio, spec, gain=0.8):
    settings = {"n_fft": spec.fft_size, "hop_length": spec.frame_samples, "n_mels": spec.mels}
    mel = librosa.feature.melspectrogram(y=audio[:, 0], sr=spec.sample_rate, **settings)
    return np.log(mel.T + 1e-6) * gain


def envelope(audio, spec):
    """Three values every 100 samples."""
    frames = abs(audio[: len(audio) // 100 * 100, 0]).reshape(-1, 100)
    return np.stack([frames.max(axis=1), frames.mean(axis=1), frames.min(axis=1)], axis=1)


def test_added_features_line_up_with_the_audio_across_chunks(tmp_path):
    seldjax.register_feature("envelope", envelope)
    seldjax.register_feature("own_mel", own_mel)
    audio, seconds = np.zeros(16_000 * 61), [0.5, 27.99, 28.1, 56.0, 60.9]
    for second in seconds:
        audio[round(second * 16_000) + 250] = 0.5
    write_wav(tmp_path / "clicks.wav", audio, 16_000)
    config = tiny("sed", more={"features.parts": "envelope,own_mel"})
    seldjax.write_features(config, "clicks.wav", "out")
    spectrogram, vectors = np.load("out/clicks.npy").transpose(2, 0, 1)
    assert len(vectors) == 61 * 16_000 // 512
    expected = [(round(second * 16_000) + 250) / 512 for second in seconds]
    np.testing.assert_allclose(np.flatnonzero(vectors[:, 0]) + 0.5, expected, atol=0.7)
    whole = own_mel(
        np.float32(audio[:, None]),
        seldjax.features.FeatureSpec(sample_rate=16_000, hop=512, mels=16),
    )
    np.testing.assert_allclose(spectrogram, whole[: len(spectrogram)], atol=0.01)


def test_frames_are_averaged_down_and_repeated_up():
    assert at_frame_rate(np.arange(8.0)[:, None], 4)[:, 0].tolist() == [0.5, 2.5, 4.5, 6.5]
    assert at_frame_rate(np.arange(2.0)[:, None], 6)[:, 0].tolist() == [0, 0, 0, 1, 1, 1]
    assert at_frame_rate(np.arange(5.0)[:, None], 4)[:, 0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("task", [slow("seld"), "sed"])
def test_a_feature_is_cached_by_its_source_and_options(task, datasets, tmp_path):
    calls = []

    def counted(audio, spec, gain=1.0):
        calls.append(len(audio))
        return own_mel(audio, spec, gain)

    seldjax.register_feature("counted", counted)
    seldjax.register_feature("envelope", envelope, directional=False)
    fields = {
        "features.parts": ["log_mel", "counted", "envelope"],
        "data.cache_dir": tmp_path / "cache",
    }
    fields |= {"augment.mix": 0.5, "augment.bin_masks": 1, "train.steps": 2}
    run = seldjax.train(tiny(task, datasets[task], fields))
    assert run.config.augment.get("swap", 0) == 0
    made = len(calls)
    assert run.evaluate() == run.metrics["test"]
    assert len(calls) == made
    seldjax.batches(
        tiny(task, datasets[task], fields | {"features.options.counted.gain": 2}), "test"
    )
    assert len(calls) > made + 10
    seldjax.register_feature("counted", lambda audio, spec: counted(audio, spec) + 1)
    with pytest.raises(seldjax.UserError, match="feature 'counted'"):
        seldjax.load(run.workdir)
    made = len(calls)
    seldjax.batches(tiny(task, datasets[task], fields), "test")
    assert len(calls) > made + 10


def unpooled(bins, maps, time_pool, rngs):
    return nnx.Sequential(
        lambda x: x.reshape(*x.shape[:2], -1), nnx.Linear(bins * maps, 5, rngs=rngs)
    )


@pytest.mark.parametrize(
    ("task", "kind", "function", "message"),
    [
        ("sed", "network", unpooled, r"shape \(2, 124, 5\).*shape \(2, 62, width\)"),
        ("sed", "network", lambda bins, maps, time_pool, rngs: jnp.tanh, r"not an nnx\.Module"),
        (
            "sed",
            "network",
            lambda bins, rngs: None,
            r"cannot be called with \(bins, maps, time_pool, rngs\)",
        ),
        (
            "sed",
            "feature",
            lambda audio, spec: own_mel(audio, spec).T,
            r"shape \(16, 79\).*\(frames, 40\)",
        ),
        (
            "sed",
            "feature",
            lambda audio, spec: audio[:, 0],
            r"shape \(20000,\).*\(frames, values\)",
        ),
        ("sed", "feature", lambda audio, spec: audio * 1e9, "not finite in float16"),
        (
            "sed",
            "loss",
            lambda outputs, labels: outputs.mean(),
            r"shape \(\).*shape \(4, 62, \d+\)",
        ),
        (
            "seld",
            "loss",
            lambda outputs, labels: outputs - labels,
            r"shape \(4, 20, 1, \d+, 3\).*shape \(\)",
        ),
        (
            "seld",
            "augmentation",
            lambda key, x, y: (x[:, 1:], y),
            r"shape \(4, 19, 16, 7\).*\(4, 20, 16, 7\)",
        ),
        ("seld", "augmentation", lambda key, x, y: x, r"must return \(features, labels\)"),
        ("seld", "optimiser", lambda rate: optax.adam, "must return an optax transformation"),
    ],
)
def test_a_wrong_part_is_refused_before_training(task, kind, function, message, datasets, tmp_path):
    getattr(seldjax, f"register_{kind}")("wrong", function)
    field = {"network": "model.network", "feature": "features.parts", "loss": "loss.function"}
    field |= {"augmentation": "augment.parts", "optimiser": "train.optimiser"}
    with pytest.raises(seldjax.UserError, match=f"{kind} 'wrong'.*{message}"):
        seldjax.train(tiny(task, datasets[task], {field[kind]: "wrong"}), "run")
    assert not list(tmp_path.glob("run/checkpoints/*"))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            MINE | {"model.options.depth": 2},
            r"depth.*It takes \(bins, maps, time_pool, rngs, width\)",
        ),
        ({"model.options.width": 2}, "'crnn' cannot be called"),
        ({"augment.options.noise.size": 2}, r"augment\.parts"),
        (MINE | {"sweep.dropout": (0.1, 0.2)}, r"sweep\.dropout"),
        ({"features.parts": ()}, "nothing to see"),
    ],
)
def test_options_that_would_do_nothing_are_refused(fields, message, datasets):
    with pytest.raises(seldjax.UserError, match=message):
        seldjax.inspect(tiny("sed", datasets["sed"], fields))


def test_our_names_cannot_be_taken():
    with pytest.raises(seldjax.UserError, match="one of ours"):
        seldjax.register_optimiser("adam", optax.sgd)


def test_the_teacher_gets_the_students_draws_and_kinds_of_clip_stay_apart(datasets):
    def roll(key, features, labels):
        shift = jax.random.randint(key, (), 1, 60)
        return jnp.roll(features, 2 * shift, 1), 0 * labels + len(labels)

    seldjax.register_augmentation("roll", roll)
    plain = {"augment.level_db": 0.0, "augment.band_gain_db": 0.0, "augment.parts": "roll"}
    batch = seldjax.batches(tiny("sed", datasets["sed"], plain))[0]
    np.testing.assert_array_equal(batch["inputs"], batch["teacher"])
    assert batch["labels"][:, 0, 0].tolist() == [2, 2, 1, 1]
