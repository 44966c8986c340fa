"""Lists and numbers, as messages word them."""

import collections
from collections.abc import Collection
from pathlib import PurePosixPath


def printable(name: str) -> str:
    """Returns `name`, quoted and escaped if it has characters that could steer a terminal."""
    return name if name.isprintable() else repr(name)


def some(names: Collection[object], most: int = 3) -> str:
    """Lists the first `most` names and counts the rest: "a, b, c and 2 more"."""
    shown = ", ".join(printable(str(name)) for name in list(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(number: int, noun: str) -> str:
    """Writes a number with its noun: "1 file" or "1,200 files"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    """Writes a time to three significant figures: "20 ms" or "1.5 s"."""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{float(f'{seconds:.3g}'):g} s"


def byte_size(size: int) -> str:
    """Writes a number of bytes: "0.3 kB", "1.9 MB" or "5.7 GB"."""
    unit, name = (1e9, "GB") if size >= 1e9 else (1e6, "MB") if size >= 1e6 else (1e3, "kB")
    return f"{size / unit:,.1f} {name}"


def hertz(frequency: float) -> str:
    """Writes a frequency given in Hz: "440 Hz" or "22.1 kHz"."""
    return f"{frequency:.0f} Hz" if frequency < 1000 else f"{frequency / 1000:.3g} kHz"


def folds_named(folds: Collection[int]) -> str:
    """Names folds in order: "fold 6" or "folds 1, 2"."""
    return f"fold{'s' * (len(folds) > 1)} {', '.join(map(str, sorted(folds)))}"


def files_named(paths: Collection[str], most: int = 8) -> str:
    """Lists relative paths. Past `most`, it groups them by folder and suffix: "a/*.wav (12)"."""
    if len(paths) <= most:
        return some(paths, most)
    alike = collections.defaultdict(list)
    for path in map(PurePosixPath, paths):
        alike[path.with_name(f"*{path.suffix}")].append(path)
    return some([f"{k} ({len(v):,})" if v[1:] else v[0] for k, v in alike.items()], most)
