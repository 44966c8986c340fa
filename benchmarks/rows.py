"""The rows of the benchmark, and their table. Nothing here starts JAX until a row is measured."""

import argparse
import os
import pkgutil
import sys
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from seldjax.ops.allocator import keep_freed_memory

Row = dict[str, Any]
ROWS = {
    "seld_features": "benchmarks.audio",
    "sed_features": "benchmarks.audio",
    "sed_augment": "benchmarks.audio",
    "seld_step": "benchmarks.training",
    "sed_step": "benchmarks.training",
    "replicas": "benchmarks.training",
    "stream": "benchmarks.streaming",
    "seld_score": "benchmarks.scoring",
    "sed_score": "benchmarks.scoring",
}
# The ways of tuning PyTorch. A GPU's always use bfloat16, and a CPU's where their name says so.
TUNED = ("uncompiled", "compiled", "sdpa", "bfloat16", "compiled_bfloat16")


class Options(NamedTuple):
    repeats: int
    tuned: tuple[str, ...] = TUNED


def names_of(known: Collection[str], what: str) -> dict[str, Any]:
    """The options of a flag that takes some of the `known` names, and by default all."""

    def parse(text: str) -> tuple[str, ...]:
        names = tuple(dict.fromkeys(name.strip() for name in text.split(",")))
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return names

    meaning = f"{what}, of {', '.join(known)}"
    return {"type": parse, "default": tuple(known), "metavar": "NAME,...", "help": meaning}


def measure(name: str, options: Options) -> Row:
    """One row, in a fresh process."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch needs the same card
    keep_freed_memory()  # as the command does; the baselines share the process, and the gain
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # compilers print, and stdout is for rows
    print(f"{name}...", file=sys.stderr)
    return {"name": name, **pkgutil.resolve_name(f"{ROWS[name]}:{name}")(options)}


def table(rows: Sequence[Row]) -> str:
    lines = [("row", "side", "ms", "spread", "vs ours", "compile s", "peak MB", "of matmul peak")]
    for row in rows:
        for side, seconds in {"ours": row["seconds"], **row["baselines"]}.items():
            share = row["matmul_share"] if side == "ours" else None
            lines.append(
                (
                    row["name"] if side == "ours" else "",
                    side,
                    f"{seconds * 1e3:.2f}",
                    f"{row['spread'][side]:.0%}",
                    f"{seconds / row['seconds']:.2f}x",
                    f"{row['compile_seconds'][side]:.1f}",
                    f"{row['peak_bytes'] / 1e6:.0f}" if side == "ours" else "",
                    "" if share is None else f"{share:.1%}",
                )
            )
    form = "{:14}{:8}{:>10}{:>8}{:>9}{:>11}{:>9}{:>16}"
    notes = [f"{row['name']}, on {row['device']}: {' '.join(row['notes'])}" for row in rows]
    return "\n".join([*(form.format(*line).rstrip() for line in lines), "", *notes])
