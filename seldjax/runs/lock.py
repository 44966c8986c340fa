"""One process at a time writes a run."""

from contextlib import AbstractContextManager

from seldjax.formats.locks import exclusive
from seldjax.runs.folder import RunFolder

LOCK = ".lock"


def locked(folder: RunFolder) -> AbstractContextManager[None]:
    """Keeps other processes out of a run folder for a `with` block, or refuses."""
    refusal = f"{folder} is in use by another process. Wait for it, or change --workdir."
    return exclusive(folder.path / LOCK, refusal=refusal)
