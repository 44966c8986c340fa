"""Writing a dataset: in threads, and whole or not at all."""

import contextlib
import shutil
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from seldjax.errors import UserError
from seldjax.formats.files import require_space
from seldjax.threads import CORES, in_threads

Progress = Callable[[int, int], None]  # called with the number done and the total

_MAX_THREADS = 8  # more only wait for the interpreter's lock, each holding a scene

Job = TypeVar("Job")
Result = TypeVar("Result")


def run_jobs(
    work: Callable[[Job], Result], jobs: Sequence[Job], progress: Progress | None = None
) -> list[Result]:
    """Calls `work` on each job in a pool of threads, and returns the results in order.

    No thread outlives the call, so the folder that they write to can then be removed.
    """
    results, done = [], in_threads(work, jobs, threads=min(CORES, _MAX_THREADS), wait=True)
    # pyloudnorm edits the process's warning filters, and threads restore them out of order.
    with warnings.catch_warnings(), contextlib.closing(done):
        for result in done:
            results.append(result)
            if progress:
                progress(len(results), len(jobs))
    return results


@contextlib.contextmanager
def new_folder(output: Path, size: int) -> Iterator[Path]:
    """Yields a hidden folder to write into, whose contents become `output` on success.

    It refuses an `output` that is not empty, and a disk with under `size` bytes free. On failure
    the hidden folder is removed.
    """
    try:
        _refuse_used(output)
        # An existing folder may be a mount point or the working directory, so it is filled instead.
        parent = output if output.exists() else output.parent
        partial = parent / f".partial-{uuid.uuid4().hex}"
        partial.mkdir(parents=True)
        try:
            require_space(partial, size, str(output), "Make fewer or shorter recordings")
            yield partial
            _refuse_used(output)
            if parent == output:
                for child in sorted(partial.iterdir()):
                    child.rename(output / child.name)
            else:
                partial.rename(output)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise UserError(f"{output} cannot be written: {error}. Choose another --output.") from None


def _refuse_used(output: Path) -> None:
    if output.is_file() or (output.is_dir() and any(output.glob("[!.]*"))):
        raise UserError(f"{output} already exists and is not empty. Choose a new --output.")
