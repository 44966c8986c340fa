"""Datasets of spatial scenes, in the layout of TAU-NIGENS 2021."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from seldjax import microphones
from seldjax.display.phrases import counted, some
from seldjax.errors import require
from seldjax.events import Frames
from seldjax.formats.audio import FORMATS, Channels, write_wav
from seldjax.formats.classes import write_classes
from seldjax.formats.positions import ARRAY_FILE, write_positions
from seldjax.formats.responses import read_responses
from seldjax.formats.seld_labels import write_frames, write_stereo_frames
from seldjax.microphones import STEREO, TETRAHEDRON, MicArray
from seldjax.synth import banks, checks
from seldjax.synth.acoustics import SAMPLE_RATE
from seldjax.synth.measured import MeasuredRoom, checked_rooms
from seldjax.synth.output import Progress, new_folder, run_jobs
from seldjax.synth.scenes import SceneSettings as SceneSettings
from seldjax.synth.scenes import make_scene

_FOLDS = {"train": (1, 2, 3, 4), "val": (5,), "test": (6,)}


def write_dataset(
    output: Path,
    settings: SceneSettings,
    *,
    bank: Path | None,
    seed: int,
    progress: Progress | None = None,
    array: MicArray | None = None,
    channels: Channels = Channels(),  # noqa: B008
) -> tuple[str, ...]:
    """Writes a new dataset from `bank`, or from the built-in sounds. Returns notes for the user.

    With an `array`, it writes that alone. `channels` says how to read `settings.responses`.
    """
    counts = {split: getattr(settings, f"{split}_scenes") for split in _FOLDS}
    jobs = [(split, index) for split in counts for index in range(counts[split])]
    splits = [split for split in counts if counts[split]]
    heard, rooms, notes = _set_up_rooms(settings, array, channels, splits)
    array = heard.get("mic", TETRAHEDRON)
    size = len(jobs) * sum(map(len, heard.values())) * round(settings.seconds * SAMPLE_RATE) * 2
    with new_folder(output, size) as root:
        sounds, bank_notes = banks.load(bank, SAMPLE_RATE, splits)
        is_labelled = _labelled(sounds[splits[0]].classes, settings.interferers)
        write_classes(
            root / "classes.txt", np.compress(is_labelled, sounds[splits[0]].classes).tolist()
        )
        if array not in (TETRAHEDRON, STEREO):  # which the folders' names state
            write_positions(root / ARRAY_FILE, array)

        def write(job: tuple[str, int]) -> None:
            split, index = job
            mix, turn = divmod(index, len(_FOLDS[split]))
            fold = _FOLDS[split][turn]
            rng = checks.generator(seed, fold, mix)
            scene = make_scene(rng, sounds[split], settings, heard, rooms.get(split, ()))
            name = f"dev-{split}/fold{fold}_room1_mix{mix + 1:03d}"
            for layout, audio in scene.audio.items():
                folder = "stereo" if array == STEREO else layout
                write_wav(root / f"{folder}_dev/{name}.wav", audio, SAMPLE_RATE)
            frames = array.fold_frames(_without_interferers(scene.frames, is_labelled))
            if array == STEREO and settings.distance:
                write_stereo_frames(root / f"metadata_dev/{name}.csv", frames)
            else:
                write_frames(root / f"metadata_dev/{name}.csv", frames, centimetres=True)

        run_jobs(write, jobs, progress)
    return (*bank_notes, *notes, *array.folding)


def _set_up_rooms(
    settings: SceneSettings, array: MicArray | None, channels: Channels, splits: Sequence[str]
) -> tuple[dict[str, MicArray], dict[str, Sequence[MeasuredRoom]], list[str]]:
    """Returns the microphones by layout, any measured rooms by split, and notes."""
    layouts = FORMATS["mic" if array else settings.format]
    if not settings.responses:
        return microphones.by_layout(layouts, array or TETRAHEDRON), {}, []
    layout = layouts[0]  # a response has one format, which is FOA unless the user says otherwise
    folder = Path(settings.responses).expanduser()
    found, notes = read_responses(folder, skip="_mic" if layout == "foa" else "_foa")
    responses = [response for room in found.values() for response in room]
    if not array and all(response.audio.shape[1] == 2 for response in responses):
        layout, array = "mic", STEREO
    lacking = [str(response.path) for response in responses if not response.has_distance]
    require(
        not (settings.distance and lacking),
        f"{some(lacking)} has no distance. Add that column to its table, or turn distance off.",
    )
    heard = microphones.by_layout([layout], array or TETRAHEDRON)
    rooms, more = checked_rooms(found, layout, heard[layout], channels, settings.response_axes)
    if len(rooms) < len(splits):
        more.append(
            f"The splits share {counted(len(rooms), 'measured room')}, so held-out scores say "
            f"nothing of other rooms. Give at least {len(splits)}."
        )
    by_split = {split: banks.share(rooms, i, len(splits)) for i, split in enumerate(splits)}
    return heard, by_split, notes + more


def _labelled(classes: Sequence[str], interferers: Sequence[str]) -> np.ndarray:
    """Says which of the bank's classes get labels."""
    unknown = [name for name in interferers if name not in classes]
    require(
        not unknown and len(interferers) < len(classes),
        f"synth.interferers is {some(interferers)}, but must be some, and not all, of the bank's "
        f"classes: {some(classes, 20)}.",
    )
    return ~np.isin(classes, interferers)


def _without_interferers(frames: Frames, is_labelled: np.ndarray) -> Frames:
    frames = frames[is_labelled[frames.label]]
    return dataclasses.replace(frames, label=np.cumsum(is_labelled)[frames.label] - 1)
