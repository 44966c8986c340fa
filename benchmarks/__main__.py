"""Times seldjax against PyTorch and librosa, on JAX's default device."""

import argparse
import functools
import json
import multiprocessing
import sys
import traceback
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor

from benchmarks.rows import ROWS, TUNED, Options, measure, table


def _names(text: str, known: Collection[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip() for name in text.split(",")))
    if unknown := [name for name in names if name not in known]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
    return names


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for flag, known, what in [
        ("--only", ROWS, "the rows to time"),
        ("--tuned", TUNED, "the ways of tuning PyTorch to try"),
    ]:
        parser.add_argument(
            flag,
            type=functools.partial(_names, known=known),
            default=tuple(known),
            metavar="NAME,...",
            help=f"{what}, of {', '.join(known)}",
        )
    parser.add_argument("--repeats", type=int, default=5, help="timed runs of each side")
    parser.add_argument("--json", action="store_true", help="print a list of rows")
    args = parser.parse_args()
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    rows = []
    for name in args.only:
        # A process for each row, so that its peak memory is its own and a crash loses no other.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                rows.append(pool.submit(measure, name, Options(args.repeats, args.tuned)).result())
            except Exception:
                print(f"{name} failed:\n{traceback.format_exc()}", file=sys.stderr)
    print(json.dumps(rows, indent=1) if args.json else table(rows))
    return int(len(rows) < len(args.only))


if __name__ == "__main__":
    sys.exit(main())
