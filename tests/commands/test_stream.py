"""Live audio, against the prediction of the whole file."""

import json
import os
import pickle
import shutil
import threading
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr

import seldjax
from seldjax.commands.listen import listen
from seldjax.decoding.live import EventJoiner
from seldjax.events import Event


def recording(datasets, task):
    """All of the tiny dataset's first clips, end to end: by layout, and their rate."""
    folders = ["foa_dev"] if task == "seld" else ["audio/train/synthetic*"]
    files = [sorted(datasets[task].glob(f"{folder}/**/*.wav"))[:10] for folder in folders]
    audio = [np.concatenate([soundfile.read(f, dtype="f4")[0] for f in each]) for each in files]
    return audio, soundfile.info(files[0][0]).samplerate


def streamed(stream, audio, seed):
    rng, start, events = np.random.default_rng(seed), 0, []
    while start < len(audio[0]):
        size = int(rng.choice([0, 1, 3, 500, 2400, 30_000]))
        events += stream.push(*(each[start : start + size] for each in audio))
        start += size
    return events + stream.close()


def active(events):
    return {(e.label, t) for e in events for t in range(round(e[0] * 50), round(e[1] * 50))}


@pytest.mark.parametrize("task", ["seld", "sed"])
def test_a_stream_finds_what_the_file_gives_in_blocks_of_any_size(task, runs, datasets):
    run, (audio, rate) = runs[task], recording(datasets, task)
    audio = [soxr.resample(each, rate, 32_000) for each in audio]
    whole = run.predict(audio[0], 32_000).events
    live = streamed(run.stream(32_000), audio, 0)
    assert live == streamed(run.stream(32_000), audio, 1)
    assert 2 * len(active(live) & active(whole)) > 0.85 * (len(active(live)) + len(active(whole)))
    assert 5 < len(live) < 1.4 * len(whole)
    assert all(0 < event.confidence <= 1 for event in live + whole)


def test_with_a_low_threshold_a_stream_too_keeps_whole_events(runs, datasets, tmp_path):
    folder = shutil.copytree(runs["seld"].workdir, tmp_path / "run")
    saved = folder / "config.json"
    saved.write_text(saved.read_text().replace('"low_threshold": 0.0', '"low_threshold": 0.3'))
    run, (audio, rate) = seldjax.load(folder).with_threshold(0.7), recording(datasets, "seld")
    plain = active(runs["seld"].predict(audio[0], rate, threshold=0.7).events)
    whole = active(run.predict(audio[0], rate).events)
    live = active(streamed(run.stream(rate), audio, 0))
    assert plain < whole
    assert len(live ^ whole) < len(live ^ plain)


def test_a_bad_block_changes_nothing_and_memory_stays_level(runs, datasets):
    run, ((audio,), rate) = runs["sed"], recording(datasets, "sed")
    expected, stream = streamed(run.stream(rate), [audio], 0), run.stream(rate)
    events = stream.push(audio[:5000])
    for block, cause in [
        (np.r_[audio[:99], np.nan], "NaN"),
        (np.zeros((99, 2)), "takes .samples, 1"),
    ]:
        with pytest.raises(seldjax.UserError, match=cause):
            stream.push(block)
    events += stream.push(audio[5000:])
    assert events + stream.close() == expected
    with pytest.raises(seldjax.UserError, match="closed"):
        stream.push(audio)

    stream, sizes = run.stream(rate), []
    tracemalloc.start()
    for _ in range(2):
        stream.push(audio[: 20 * rate])
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < audio[:rate].nbytes


def test_pieces_join_by_class_and_direction():
    joiner = EventJoiner()
    first = [
        Event(0.1, 0.2, "a", 10, 0, confidence=0.9),
        Event(0.1, 0.2, "a", 170, 0, confidence=1),
    ]
    assert joiner.add(first, 0, 0.2, 5) == ([e._replace(onset=5.1, offset=5.2) for e in first], [])
    started, ended = joiner.add([Event(0, 0.2, "a", 40, 0, confidence=0.6)], 0, 0.2, 5.2)
    assert (started, ended) == ([], [(5.1, 5.2, "a", 170, 0, None)])
    (event,) = joiner.close()
    assert (event[:2], event.confidence) == ((5.1, 5.4), 0.7)
    assert event.azimuth == pytest.approx(30, abs=0.2)
    assert pickle.loads(pickle.dumps(event)).confidence == 0.7


@pytest.mark.parametrize("stated", [0, 0x7FFFF000, None], ids=["none", "sox's", "true"])
def test_a_pipe_gives_a_line_as_each_event_starts_and_ends(
    stated, runs, datasets, tmp_path, capsys
):
    run, ((audio,), rate) = runs["sed"], recording(datasets, "sed")
    soundfile.write(tmp_path / "a.wav", audio := audio[: 9 * rate], rate, "PCM_16")
    wav = (tmp_path / "a.wav").read_bytes()
    wav = wav if stated is None else wav[:40] + stated.to_bytes(4, "little") + wav[44:]
    reading, writing = os.pipe()

    def write():
        with open(writing, "wb") as pipe:
            pipe.write(wav)

    threading.Thread(target=write, daemon=True).start()
    listen(run, reading)
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    expected = sorted(event[:3] for event in streamed(run.stream(rate), [audio], 0))
    ends = [(x["onset"], x["offset"], x["label"]) for x in lines if x["event"] == "end"]
    assert sorted(ends) == expected != []
    assert [(x["onset"], x["label"]) for x in lines if x["event"] == "start"] == [
        (onset, label) for onset, _, label in expected
    ]
