"""The command line's grammar."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from seldjax.downloads.catalogue import SOURCES
from seldjax.errors import UserError


def _numbers(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError("give whole numbers, such as 2,3,4,5") from None


def _seconds(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError("give seconds, such as 60,90") from None


OVERRIDE = "--config."
FLAGS: dict[str, dict] = {
    "config": {"help": "a file or a packaged name, with any variant: configs/seld.py, sed:model3"},
    "workdir": {"help": "the run's folder, on a disk or at gs://"},
    "import": {
        "action": "append",
        "default": [],
        "dest": "imports",
        "metavar": "MODULE",
        "help": "a module or .py file that registers parts of your own (it can be repeated)",
    },
    "input": {"type": Path, "help": "an audio file, a folder of them, or - for a pipe"},
    "output": {"type": Path, "help": "the folder to write in"},
    "mic": {"type": Path, "help": "the MIC recordings that go with FOA ones"},
    "ambisonics": {
        "choices": ["ambix", "fuma", "n3d", "a-format"],
        "help": "the convention of FOA audio",
    },
    "channel": {"type": int, "help": "the only channel to hear, counted from 1 (SED)"},
    "channels": {
        "type": _numbers,
        "metavar": "N,...",
        "help": "the channels that hold an array's microphones, counted from 1 (SELD)",
    },
    "array": {"help": "a preset or a CSV of positions, to whose directions labels are folded"},
    "threshold": {"help": "the score above which a class sounds: 0.4, or dog=0.3,cat=0.6"},
    "precision": {"type": float, "help": "the least that each class must have, from 0 to 1"},
    "recall": {"type": float, "help": "likewise"},
    "report": {"type": Path, "help": "an HTML file to write, with the scores and the mistakes"},
    "span": {"type": _seconds, "metavar": "START,END", "help": "the seconds that --plot shows"},
    "lookahead": {"type": float, "help": "the seconds that a pipe's events wait (default: 1)"},
    "label-column": {"help": "the column of the labels that holds the class"},
    "min-confidence": {"type": float, "help": "labels with a lower confidence are no events"},
    "data": {"help": "a dataset to use instead of the run's own"},
    "split": {"default": "test", "help": "train, val, test (the default) or all"},
    "metric": {
        "help": "dcase2020, dcase2021, dcase2022, dcase2024, dcase2025 or sed (default: by the "
        "labels)"
    },
    "ref": {"type": Path, "help": "the reference: a file or a folder"},
    "pred": {"type": Path, "help": "the predictions: a file or a folder"},
    "classes": {"help": "their number, or a file of their names"},
    "durations": {"type": Path, "help": "a table of each clip's seconds, for PSDS"},
    "ref-columns": {"choices": ["polar", "cartesian"], "help": "what six columns of --ref hold"},
    "pred-columns": {"choices": ["polar", "cartesian"], "help": "what six columns of --pred hold"},
    "members": {"help": "finished runs, with commas between"},
    "parts": {"type": int, "default": 4, "help": "of the training data (default: 4)"},
    "bank": {"type": Path, "help": "a folder of sounds for each class (default: built-in sounds)"},
    "format": {"help": "foa or mic, for that format alone (default: both)"},
    "coordinator": {"help": "HOST:PORT of process 0, to join hosts by hand"},
    "processes": {"type": int, "help": "their number, with --coordinator"},
    "process-id": {"type": int, "help": "this one's index, with --coordinator"},
}
SWITCHES = {
    "json": "print one JSON object and nothing else",
    "intervals": "add jackknife confidence intervals (SELD)",
    "plot": "also draw each recording",
    "scores": "also write frame scores",
    "table": "also write events.csv, with class names and seconds, and counts.csv",
    "audacity": "also write Audacity label tracks",
    "raven": "also write one Raven selection table",
    "submission": "write the columns of a challenge's submission, which has no track",
    "cartesian": "write x,y,z, as the official SELD scorers assume",
    "out-of-fold": "fit on the predictions of cross-validate",
    "eval-set": "also fetch a SELD challenge's evaluation set, which train does not use",
    "dry-run": "only show the sizes and licences",
    "profile": "write a trace of a few steps",
    "distributed": "join the hosts of a Cloud TPU or a Slurm job",
}
# Each of these sets that field of `data`.
DATA_FLAGS = "ambisonics channel channels label-column min-confidence"
# What each command does, the flags that it needs, and those that it can take.
COMMANDS = {
    "train": (
        "train or resume, then score on the test split (the default command)",
        "config",
        f"workdir {DATA_FLAGS} profile distributed coordinator processes process-id",
    ),
    "evaluate": (
        "score a run",
        "workdir",
        f"data split metric threshold {DATA_FLAGS} intervals report json",
    ),
    "tune": ("tune a run's decoding on its validation split", "workdir", "precision recall data"),
    "predict": (
        "find the events in audio",
        "workdir input",
        "output threshold mic ambisonics channel channels plot span scores table audacity raven "
        "cartesian submission lookahead",
    ),
    "score": (
        "score any system's files",
        "ref pred",
        "metric classes durations ref-columns pred-columns label-column min-confidence "
        "array intervals json",
    ),
    "ensemble": ("fit class weights over runs", "members workdir", "data out-of-fold"),
    "cross-validate": (
        "train a run again without each part of its data",
        "workdir",
        "config parts",
    ),
    "features": (
        "write the features of audio",
        "config input output",
        "mic ambisonics channel channels",
    ),
    "synth": ("synthesise a labelled dataset", "config output", "bank"),
    "inspect": ("say what a dataset holds, and check it", "config", DATA_FLAGS),
    "download": ("fetch a challenge's dataset from Zenodo", "output", "format eval-set dry-run"),
}
WITHOUT_MODELS = ("score", "synth", "download")


FIELDS = "--config.a.b=v sets a field of the config. --config NAME --help lists them all."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See: {self.prog} --help")


def _parser() -> _Parser:
    about = "Finds which sounds occur in a recording, when, and from where."
    parser = _Parser("seldjax", description=about, allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (summary, needed, optional) in COMMANDS.items():
        flags = [*needed.split(), *optional.split()]
        flags += ["import"] * (name not in WITHOUT_MODELS)
        epilog = FIELDS if "config" in flags else None
        command = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        if name == "download":
            command.add_argument("name", metavar="NAME", help=", ".join(SOURCES))
        for flag in flags:
            options = FLAGS.get(flag) or {"action": "store_true", "help": SWITCHES[flag]}
            command.add_argument(f"--{flag}", required=flag in needed.split(), **options)
    return parser


def _print_fields(name: str, overrides: dict[str, str]) -> None:
    from seldjax.configs import get_config
    from seldjax.configs.reference import help_on

    print(f"\nThe fields of {name}:\n{help_on(get_config(name, overrides))}")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Returns the flags, with the config's fields in `overrides`."""
    overrides, rest, words = {}, [], list(arguments)
    while words:
        word = words.pop(0)
        if not word.startswith(OVERRIDE):
            rest.append(word)
            continue
        field, equals, value = word.removeprefix(OVERRIDE).partition("=")
        if not equals:  # `--config.a.b v`, or a bare switch
            value = words.pop(0) if words and not words[0].startswith("--") else "true"
        overrides[field] = value
    if not rest or rest[0] in ("-h", "--help"):
        rest = ["train"] if overrides and not rest else ["--help"]
    elif rest[0].startswith("-"):
        rest.insert(0, "train")
    given = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    given.add_argument("--config", nargs="?")
    try:
        flags = _parser().parse_args(rest)
    except SystemExit:  # the flags' help was printed
        if name := given.parse_known_args(rest)[0].config:
            _print_fields(name, overrides)
        raise
    if overrides and not getattr(flags, "config", None):
        raise UserError(
            f"{OVERRIDE}{next(iter(overrides))} needs --config, which {flags.command} lacks."
        )
    flags.overrides = overrides
    return flags
