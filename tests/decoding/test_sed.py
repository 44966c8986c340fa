import json

import numpy as np
import pytest

from seldjax.decoding import sed
from seldjax.decoding.sed import Decoder, Settings
from seldjax.errors import UserError
from seldjax.events import FrameScores, Spans
from seldjax.metrics.sed import count, f1


def frames(values, seconds=0.1):
    values = np.array(values, np.float32)
    return FrameScores(np.arange(len(values) + 1) * seconds, values)


def rows(spans):
    return np.transpose([spans.clip, spans.label, spans.onset, spans.offset]).tolist()


def test_paper_windows_by_name_in_any_case():
    classes = ["DOG", "blender", "Frying", "Running_water", "Rooster"]
    assert sed.median_frames(classes, 8 * 255 / 22050, 0.45) == (2, 6, 42, 16, 5)
    assert sed.median_frames(["a", "b"], 0.1, 0, {"B": 0.3}) == (1, 3)
    with pytest.raises(UserError, match="window of a is -1"):
        sed.median_frames(["a"], 0.1, -1)


def test_runs_are_strictly_above_the_threshold_and_stay_in_their_clip():
    clips = [[[0.5, 0.5], [0.6, 0]], np.zeros((0, 2)), [[0.9, 0], [0.9, 0], [0, 0.3]]]
    spans = sed.threshold([frames(c, 1) for c in clips], np.array([0.5, 0.2]))
    assert rows(spans) == [[0, 0, 1, 2], [0, 1, 0, 1], [2, 0, 0, 2], [2, 1, 2, 3]]
    assert len(sed.threshold([])) == len(sed.threshold([frames(clips[1])])) == 0


def test_each_class_gets_its_own_filter_and_mask():
    decoder = Decoder((Settings(3), Settings(clip_threshold=0.5), Settings(3, threshold=1)))
    scores = frames(np.tile([[1], [0], [1], [1], [0], [0]], 3), 1)
    filtered = decoder.filter(scores, np.repeat([[0.4] * 3, [0.5] * 3], 3, axis=0))
    assert filtered.values.T.tolist()[:2] == [[1, 1, 1, 1, 0, 0], [0, 0, 0, 1, 0, 0]]
    assert rows(decoder.spans([filtered])) == [[0, 0, 0, 4], [0, 1, 3, 4]]
    assert decoder.filter(frames(np.zeros((0, 3)))).values.shape == (0, 3)


def noisy_task(seed):
    """Class 0 is timid and flickers, 1 is perfect, 2 is as 0 but rare, 3 has false alarms."""
    rng = np.random.default_rng(seed)
    events, scores, clip = [], np.zeros((40, 80, 4)), np.ones((40, 80, 4))
    for index, label in np.ndindex(40, 4):
        start = rng.integers(5, 40)
        stop = start + rng.integers(15, 35)
        if label == 3 and index % 2:
            scores[index, start:stop, 3], clip[index, :, 3] = 1, 0.4
        elif label != 2 or index < 5:
            events.append((index, label, start / 10, stop / 10))
            scores[index, start:stop, label] = 1 if label % 2 else 0.4
    scores[..., ::2] *= rng.random((40, 80, 2)) > 0.1
    return [frames(s) for s in scores], list(clip), Spans.of(events)


def test_tuning_helps_on_other_clips_and_leaves_the_rest_alone():
    default = Decoder.with_medians([1] * 4)
    tuned = sed.tune(default, *noisy_task(0))
    assert tuned.classes[1:3] == default.classes[1:3]
    assert Decoder.from_json(json.loads(json.dumps(tuned.to_json()))) == tuned

    scores, clip, ref = noisy_task(1)
    before, after = (
        f1(count(ref, d.spans(list(map(d.filter, scores, clip))), classes=4)["event"])
        for d in (default, tuned)
    )
    assert before == pytest.approx([0, 1, 0, 2 / 3])
    assert after[0] > 0.8
    assert after[3] == 1


def test_tuning_with_no_clips_keeps_the_default():
    default = Decoder.with_medians([3, 5], threshold=0.4)
    assert sed.tune(default, [], None, Spans.of()) == default
