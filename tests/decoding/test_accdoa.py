import numpy as np
import pytest
from scipy import ndimage

from seldjax.decoding import accdoa
from seldjax.errors import UserError
from seldjax.events import Event, Frames

CLASSES = ("dog", "cat")


def test_a_class_is_active_strictly_above_its_own_threshold():
    outputs = np.array([[0.5, 0, 0], [0, 0.5, -0.001]])[None, None]
    frames = accdoa.to_frames(outputs, np.array([0.5, 0.4]))
    assert (frames.label.tolist(), frames.azimuth.tolist()) == ([1], [90])
    assert str(frames.elevation[0]) == "0.0"
    assert np.isnan(frames.distance).all()


def test_hysteresis_keeps_or_drops_whole_runs():
    dog = [0.35, 0.9, 0.4, 0.2, 0.45, 0.4, 0.0, 0.6]
    cat = [0.4, 0.4, 0.1, 0.0, 0.0, 0.0, 0.35, 0.55]  # whose first run does not join the dog's last
    outputs = np.transpose([dog, cat])[:, None, :, None] * [0, 1, 0, 2]
    frames = accdoa.to_frames(accdoa.with_hysteresis(outputs, 0.3), 0.5)
    assert [frames.frame[frames.label == c].tolist() for c in (0, 1)] == [[0, 1, 2, 7], [6, 7]]
    assert set(frames.azimuth) == {90}
    assert frames.distance[:3].tolist() == [0.7, 1.8, 0.8]


@pytest.mark.parametrize("seed", range(4))
def test_hysteresis_is_scipys_propagation_from_the_peaks(seed):
    outputs = np.random.default_rng(seed).normal(0, 0.25, (40 * seed, 3, 2, 3))
    lengths, along_time = np.linalg.norm(outputs, axis=-1), np.pad(np.ones((3, 1, 1)), 1)[1:-1]
    expected = ndimage.binary_propagation(lengths > 0.6, along_time, lengths > 0.3)
    found = np.linalg.norm(accdoa.with_hysteresis(outputs, 0.3), axis=-1) > 0.6
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("azimuths", "lengths", "expected"),
    [
        ([0, 16, 90], [1, 1, 1], [0, 16, 90]),
        ([0, 14, 90], [1, 1, 1], [90, 7]),
        ([0, 90, 14], [1, 0.1, 1], [7]),
        ([0, 14, 28], [1, 1, 1], [14]),
        ([0, 14, 28], [1, 0.1, 1], [0, 28]),
        ([0, 12, 90], [3, 1, 0], [3]),
    ],
)
def test_track_merging(azimuths, lengths, expected):
    angles = np.radians(azimuths)
    vectors = np.transpose([np.cos(angles), np.sin(angles), 0 * angles] * np.array(lengths))
    frames = accdoa.to_frames(vectors[None, :, None])
    assert frames.azimuth.tolist() == expected
    assert frames.track.tolist() == list(range(len(expected)))


def test_distance_is_floored_averaged_rounded_and_no_part_of_activity():
    tracks = np.array([[1, 0, 0, -1], [1, 0, 0, 2.468], [0, 0.1, 0, 9]])
    assert accdoa.to_frames(tracks[None, :, None]).distance.tolist() == [1.23]


def test_events_follow_directions_and_end_with_the_audio():
    # Two dogs whose rows change places in every frame. One straddles the back.
    rows = [(t, 0, 0, az, 0, t) for t in range(4) for az in [20 + t, 178 * (-1) ** t][:: (-1) ** t]]
    rows += [(t, 1, 0, 0, 10, np.nan) for t in (0, 2, 4)]
    events = accdoa.to_events(Frames.of(rows), CLASSES, 0.35)
    assert [e._replace(azimuth=abs(e.azimuth)) for e in events] == [
        Event(0, 0.35, "dog", 21.5, 0, 1.5),
        Event(0, 0.35, "dog", 180, 0, 1.5),
        Event(0, 0.1, "cat", 0, 10),
        Event(0.2, 0.3, "cat", 0, 10),
    ]


def test_a_jump_starts_a_new_event():
    frames = Frames.of([(0, 0, 0, 0, 0, 1), (1, 0, 0, 170, 0, 1)])
    assert [event.azimuth for event in accdoa.to_events(frames, CLASSES, 1)] == [0, 170]


def test_silence():
    assert accdoa.to_events(accdoa.to_frames(np.zeros((5, 3, 2, 4))), CLASSES, 1) == []
    assert len(accdoa.events_to_frames([], CLASSES)) == 0


def test_events_round_to_frames_and_share_no_track():
    times = [(0.06, 0.34), (0.21, 0.22), (0.3, 0.4)]
    frames = accdoa.events_to_frames([Event(*t, "cat", 5, 6) for t in times], CLASSES)
    assert (frames.frame.tolist(), frames.track.tolist()) == ([1, 2, 2, 3], [0, 0, 1, 0])
    assert set(zip(frames.label, frames.azimuth, frames.elevation, strict=True)) == {(1, 5, 6)}


@pytest.mark.parametrize("seed", range(5))
def test_events_and_their_rows_convert_both_ways(seed):
    rng = np.random.default_rng(seed)
    sources = [
        (start, stop, label, azimuth)
        for label in (0, 1)
        for azimuth in (-120, 0, 120)
        for start, stop in np.sort(rng.choice(300, 6, replace=False)).reshape(3, 2)
    ]
    events = [Event(a / 10, b / 10, CLASSES[c], az, 10, 2.5) for a, b, c, az in sources]
    rows = [(t, c, 0, az, 10, 2.5) for a, b, c, az in sources for t in range(a, b)]
    assert sorted(accdoa.to_events(Frames.of(rows), CLASSES, 30)) == sorted(events)
    frames = accdoa.events_to_frames(events, CLASSES)
    columns = frames.frame, frames.label, 0 * frames.track, frames.azimuth, frames.elevation
    assert sorted(zip(*columns, frames.distance, strict=True)) == sorted(rows)


def test_bad_events_are_named():
    with pytest.raises(UserError, match="'cow' at 1 s is of an unknown class"):
        accdoa.events_to_frames([Event(1, 2, "cow", 0, 0)], CLASSES)
    with pytest.raises(UserError, match="no direction"):
        accdoa.events_to_frames([Event(1, 2, "dog")], CLASSES)


@pytest.mark.parametrize("metric", ["dcase2020", "dcase2021", "dcase2022", "dcase2024"])
def test_tuning_moves_a_rare_class_with_the_others(metric):
    active = np.arange(600) % 20 < 10
    truth = np.zeros((600, 1, 3, 4))
    truth[active] = [1, 0, 0, 2]
    truth[100:, :, 2] = 0
    outputs = truth * np.array([0.42, 0.9, 0.42])[:, None] + [0.12, 0, 0, 0] * (truth == 0)
    reference = Frames.of([(t, c, 0, 0, 0, 2) for t, c in np.argwhere(truth[:, 0, :, 0])])
    thresholds = accdoa.tune_thresholds([outputs], [reference], metric)
    assert thresholds.tolist() == [0.3, 0.3, 0.3]
    thresholds = accdoa.tune_thresholds([outputs], [reference], metric, default=0.22)
    assert thresholds.tolist() == [0.22] * 3  # nothing does clearly better
