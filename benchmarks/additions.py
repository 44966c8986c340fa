"""What each addition to the papers gives: a shortened `medium`, with one thing changed."""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

import seldjax
from seldjax.commands.ablate import format_seeds
from seldjax.configs.fields import override
from seldjax.configs.seld import MUON, RECIPES
from seldjax.display.tables import TextTable
from seldjax.metrics.report import heading
from seldjax.runs import state as run_state
from seldjax.runs.members import Members
from seldjax.runs.results import assess_each, held_out_outputs
from seldjax.runs.workspace import Workspace, find_dataset, make_task
from seldjax.training.inference import Models, Predictor

Changes = Mapping[str, Any]

# So that validation chooses nothing.
ONE_EPOCH = {"train.epochs": 1, "train.keep": "ema", "predict.tune": False}
WITH_ADAM = {field: RECIPES.earlier_values("medium")[field] for field in MUON}
SHORTENED: dict[str, Changes] = {
    "seld": WITH_ADAM | ONE_EPOCH | {"train.epoch_steps": 5000},
    "sed": ONE_EPOCH | {"train.epoch_steps": 2000, "train.ema_decay": 0.996},
}
# The SED tuning set's "test" split is not the benchmark's. SELD's is, so it is not shown.
COLUMNS = {
    "seld": [("val", "seld")],
    "sed": [(s, name) for s in ("val", "test") for name in ("event_f1", "intersection_f1")],
}
ARMS: dict[str, list[Changes]] = {
    "seld": [
        {},
        {"predict.overlap": 0.0},
        {"predict.swaps": False},
        {"predict.low_threshold": 0.0, "predict.threshold": 0.4},
        {"predict.tune": True},
        {"train.keep": "model"},
        {"augment.mix": 0.0},
        {"augment.bin_shift": 0},
        {"augment.level_db": 0.0, "augment.band_gain_db": 0.0},
    ],
    "sed": [
        {},
        {"predict.boxes_seconds": 0.0},
        {"predict.clip_threshold": 0.0},
        {"predict.threshold": 0.5},
        {"predict.tune": True},
        {"train.keep": "model"},
        {"augment.mix": 0.0},
        {"augment.band_gain_db": 0.0},
        {"augment.frame_shift": 0},
        {"augment.band_gain_db": 0.0, "augment.frame_shift": 0},
        {"train.clip_norm": 0.0},
        {"augment.mixup": 0.5},
        {"augment.time_mask": 20},
        # These take about as long as the others, and compare with each other.
        {"model.block": "glu", "train.epoch_steps": 800},
        {"model.block": "dynamic", "train.epoch_steps": 800},
    ],
}


def name_of(changes: Changes) -> str:
    return ", ".join(f"{field}={value}" for field, value in changes.items()) or "none"


def needs_training(changes: Changes) -> bool:
    return any(not field.startswith(("predict.", "train.keep")) for field in changes)


def scores_of(run: seldjax.Run, changes: Changes) -> list[dict[str, Any]]:
    """Each seed's scores by split, from the run's final weights under other settings."""
    config, devices = override(run.config, changes), run.members[0].predictor.devices
    task, dataset = make_task(config, run.record, run.task.backend), find_dataset(config)
    task.init(0)  # builds the network, which a trace cannot
    train_state = run_state.last_train_state(run, dataset)
    weights = (
        train_state.ema if config.train.keep == "ema" and train_state.ema else train_state.weights
    )
    members = Members(task, Models(weights, train_state.scaler), Predictor(task, devices))
    workspace = Workspace(task, dataset, devices)
    results = assess_each(workspace, held_out_outputs([members], workspace), len(members))
    return [result.overall() for result in results]


def measure(config: ConfigDict, arms: list[Changes], workdir: Path, seeds: int) -> TextTable:
    columns, rows = COLUMNS[config.task], []
    for changes in arms:
        trained = changes if needs_training(changes) else {}
        name = name_of(changes)
        (run,) = seldjax.ablate(config, {name: trained}, workdir, seeds).runs.values()
        each = scores_of(run, changes)
        rows.append([name, *(format_seeds([s[split][k] for s in each], k) for split, k in columns)])
        print(*rows[-1], sep="  ", flush=True)
    header = ["change", *(f"{split} {heading(key)}" for split, key in columns)]
    return TextTable(f"{config.task}:medium, shortened, over {seeds} seeds", [header, *rows])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.additions", description=__doc__)
    parser.add_argument("task", choices=ARMS)
    parser.add_argument("root", help="make_rooms.py's seld or sed-tuning")
    parser.add_argument("--workdir", type=Path, default=Path("runs/additions"))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--steps", type=int, help="instead of the short default")
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    args = parser.parse_args()
    seldjax.use_compilation_cache()
    fields = {"data.root": args.root, **SHORTENED[args.task]}
    fields |= {"train.epoch_steps": args.steps} if args.steps else {}
    arms = [arm for arm in ARMS[args.task] if re.search(args.only, name_of(arm))]
    config = seldjax.get_config(f"{args.task}:medium", fields)
    print(measure(config, arms, args.workdir, args.seeds))


if __name__ == "__main__":
    main()
