"""Orbax checkpoints. They hold host arrays by name, so they suit any devices and any grouping."""

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
import tensorstore
from etils import epath
from orbax.checkpoint import v1 as ocp
from orbax.checkpoint.path import step as step_paths

from seldjax.display.progress import warn
from seldjax.errors import NO_SPACE, UserError, first_line
from seldjax.formats.buckets import in_bucket, reaching

Tree = TypeVar("Tree")
# The folder format's names for ours, as patterns.
_SAVED_AS = {
    r"^train_state\.": "learner.",
    r"^learner\.opt_state\.1\.0\.(count|mu|nu)\b": r"learner.adam.\1",
    r"\bbody\.(front|temporal)\.": r"\1.",
    r"^selection\.best_score$": "selection.best_merit",
}


def _by_name(tree: Any) -> dict[str, Any]:
    arrays = {}
    for path, array in jax.tree.leaves_with_path(tree):
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        for ours, saved in _SAVED_AS.items():
            name = re.sub(ours, saved, name)
        arrays[name] = array
    return arrays


class DamagedError(UserError):
    """A checkpoint cannot be read."""


def saved_steps(folder: epath.Path) -> list[int]:
    """Lists the steps that have a checkpoint's folder, whole or not, from the newest."""
    with reaching(folder):
        names = [path.name for path in folder.iterdir()] if folder.exists() else []
    return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def latest_step(folder: epath.Path) -> int | None:
    """Returns the step of the newest checkpoint whose writing was finished."""
    return next((step for step in saved_steps(folder) if _is_finished(folder / str(step))), None)


def _is_finished(checkpoint: epath.Path) -> bool:
    with reaching(checkpoint):
        return step_paths.is_path_finalized(checkpoint)


def read_newest(folder: epath.Path, read: Callable[[int], Tree]) -> tuple[int, Tree]:
    """Returns the newest step at which `read` succeeds, and its result. It warns of a skip."""
    errors: list[DamagedError] = []
    for step in (steps := saved_steps(folder)):
        try:
            value = read(step)
        except DamagedError as error:
            errors.append(error)
            continue
        if errors:
            # In a bucket, a save that was cut off has its final name.
            fault = "unfinished" if in_bucket(folder) else "damaged"
            warn(f"Checkpoint {steps[0]} in {folder} is {fault}, so that of step {step} is used.")
        return step, value
    raise errors[0] if errors else UserError(f"{folder} has no checkpoint yet. Run train again.")


def remove_after(folder: epath.Path, step: int) -> None:
    """Removes the damaged checkpoints that a resume from `step` will write again."""
    for later in (saved for saved in saved_steps(folder) if saved > step):
        (folder / str(later)).rmtree()


def _reason(error: Exception) -> str:
    """Orbax wraps the error that says what went wrong."""
    return first_line(error.__cause__ or error)


def load(folder: epath.Path, step: int, item: str, like: Tree) -> Tree:
    """Reads one item of a checkpoint, with the structure of `like`."""
    names, path = _by_name(like), folder / str(step)
    try:
        if not in_bucket(folder):  # a bucket's files are whole or absent
            _read_through(path / item, names)
        arrays = ocp.load_checkpointables(path, {item: dict.fromkeys(names, np.ndarray)})[item]
    except Exception as error:  # Orbax raises many kinds, bare Exception among them
        if in_bucket(folder) and _is_finished(path):  # so it must not be skipped, and removed
            raise UserError(
                f"Could not read {path}, which was saved whole ({_reason(error)}).\nCheck the "
                "connection, and try again. If some of its files were deleted, delete the rest."
            ) from error
        raise DamagedError(
            f"{path} is damaged, or is not of this config ({_reason(error)}). "
            "Restore the run from a copy."
        ) from error
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in names])


def _read_through(item: epath.Path, names: Collection[str]) -> None:
    """Fails at once on a damaged item. Orbax would go on to print a traceback for each array."""
    base = {"driver": "file", "path": os.path.abspath(item)}
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": base}).result()
    keys = store.list().result()
    if missing := set(names) - {key.decode().partition("/")[0] for key in keys}:
        raise LookupError(f"it lacks {min(missing)}")
    for read in [store.read(key) for key in keys]:
        read.result()


def _try_space(folder: epath.Path, size: int) -> None:
    """Fails at once on a full disk. Orbax would go on to print a traceback for each array."""
    if in_bucket(folder) or not hasattr(os, "posix_fallocate"):
        return
    try:
        with tempfile.TemporaryFile(dir=folder.parent) as probe:
            os.posix_fallocate(probe.fileno(), 0, size)
    except OSError as error:
        if error.errno in NO_SPACE:
            raise


class Writer(contextlib.ExitStack):
    """Saves in the background, and keeps the two latest. Every host must make the same calls."""

    def __init__(self, folder: epath.Path, classes: Sequence[str]) -> None:
        super().__init__()
        self._folder, self._metadata = folder, {"classes": list(classes)}
        self._checkpointer = ocp.training.Checkpointer(
            folder,
            preservation_policy=ocp.training.preservation_policies.LatestN(2),
            cleanup_tmp_directories=True,
        )
        self.callback(self._finish)

    def save(self, step: int, items: Mapping[str, Any]) -> None:
        """Starts writing the trees of host arrays in `items`, by name."""
        with self._explaining():
            _try_space(self._folder, sum(x.nbytes for x in jax.tree.leaves(items)))
            self._checkpointer.save_checkpointables_async(
                step,
                {name: _by_name(tree) for name, tree in items.items()},
                force=True,
                custom_metadata=self._metadata,
            )

    def _finish(self) -> None:
        with self._explaining():
            self._checkpointer.close()

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            with reaching(self._folder):
                yield
        except UserError:
            raise
        except (OSError, ValueError) as error:
            raise UserError(
                f"Could not write a checkpoint in {self._folder} ({_reason(error)}). Earlier "
                "ones are whole: free some space, then run the same command to resume."
            ) from error
