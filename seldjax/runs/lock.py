"""One process at a time writes a run."""

import contextlib
from collections.abc import Iterator

from seldjax.errors import UserError
from seldjax.formats.locks import HeldError, exclusive
from seldjax.runs.folder import RunFolder

LOCK = ".lock"


@contextlib.contextmanager
def locked(folder: RunFolder) -> Iterator[None]:
    """Keeps other processes out of a run folder for a `with` block, or refuses."""
    try:
        with exclusive(folder.path / LOCK, wait=False):
            yield
    except HeldError:
        raise UserError(
            f"{folder} is in use by another process. Wait for it, or change --workdir."
        ) from None
