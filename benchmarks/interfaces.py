"""Times each command on a short and a long input: `python -m benchmarks.interfaces`.

"Cold" starts with no compiled programs and no cached features. "Python" is the same call in a
process that stays alive, as a notebook does, with the caches warm.
"""

import contextlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import soundfile

from seldjax.main import main

SCENES = "--config.synth.train_scenes={} --config.synth.val_scenes={} --config.synth.test_scenes={}"
SMALL = "--config seld:small --config.train.steps=20"
PAPER = "--config seld --config.train.steps=1 --config.train.batch_size=2"
TEST = "--input {0}/foa_dev/dev-test --mic {0}/mic_dev/dev-test"
# What is timed, and its command. "OUT" is a new folder each time, and the first is kept as `keep`.
JOBS = [
    ("`--help`", "--help", ""),
    ("`synth`, 6 min", f"synth --config seld {SCENES.format(4, 1, 1)} --output OUT", "short"),
    (
        "`synth`, 1 h",
        f"synth --config seld --config.seed=1 {SCENES.format(4, 1, 55)} --output OUT",
        "long",
    ),
    (
        "`features`, 17 maps, 1 min",
        f"features --config seld {TEST.format('short')} --output OUT",
        "",
    ),
    (
        "`features`, 17 maps, 55 min",
        f"features --config seld {TEST.format('long')} --output OUT",
        "",
    ),
    ("`train`, `small`, 20 steps", f"{SMALL} --config.data.root=short --workdir OUT", "small"),
    ("`train`, paper's, 1 step", f"{PAPER} --config.data.root=short --workdir OUT", "paper"),
    ("`evaluate`, `small`, 1 min", "evaluate --workdir small", ""),
    ("`evaluate`, `small`, 55 min", "evaluate --workdir small --data long", ""),
    ("`ensemble`, `small`, 2 min", "ensemble --members small --workdir OUT", ""),
    ("`ensemble`, `small`, 56 min", "ensemble --members small --data long --workdir OUT", ""),
    (
        "`predict`, paper's, 1 min",
        f"predict --workdir paper {TEST.format('short')} --output OUT",
        "",
    ),
    (
        "`predict`, paper's, 55 min",
        f"predict --workdir paper {TEST.format('long')} --output OUT",
        "",
    ),
    (
        "`predict`, `small`, a 10 min file",
        "predict --workdir small --input 10.wav --output OUT",
        "",
    ),
    ("`predict`, `small`, a 3 h file", "predict --workdir small --input 180.wav --output OUT", ""),
    ("`score`, 6 files", "score --ref short/metadata_dev --pred short/metadata_dev", ""),
    ("`score`, 60 files", "score --ref long/metadata_dev --pred long/metadata_dev", ""),
]


def _as_command(words: list[str]) -> tuple[float, float]:
    """Seconds, and peak gigabytes."""
    start = time.perf_counter()
    # Through a small parent, since a child's peak memory starts at its parent's.
    parent = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = subprocess.check_output(
        [sys.executable, "-c", parent, sys.executable, "-m", "seldjax", *words]
    )
    return time.perf_counter() - start, int(peak) / 2**20


def _in_python(words: list[str]) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        if main(words):
            raise RuntimeError(f"{words} failed")
    return time.perf_counter() - start


def _join_scenes(minutes: int) -> None:
    scenes = sorted(Path("long/foa_dev").rglob("*.wav"))
    with soundfile.SoundFile(f"{minutes}.wav", "w", 24_000, 4, "PCM_16") as file:
        for minute in range(minutes):
            file.write(soundfile.read(scenes[minute % len(scenes)], dtype="int16")[0])


def time_all() -> None:
    os.environ["XDG_CACHE_HOME"] = cache = os.path.abspath("cache")
    print("| Job | Cold | Warm | Python | Peak memory |\n| --- | --- | --- | --- | --- |")
    for name, line, keep in JOBS:
        words = line.split()
        shutil.rmtree(cache, ignore_errors=True)
        cold, _ = _as_command(words)
        if keep:
            os.rename("OUT", keep)
        shutil.rmtree("OUT", ignore_errors=True)
        warm, peak = _as_command(words)
        shutil.rmtree("OUT", ignore_errors=True)
        python = _in_python(words)
        shutil.rmtree("OUT", ignore_errors=True)
        print(
            f"| {name} | {cold:.1f} s | {warm:.1f} s | {python:.1f} s | {peak:.2f} GB |", flush=True
        )
        if keep == "long":
            _join_scenes(10)
            _join_scenes(180)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        time_all()
