"""Datasets as they lie on disk. A module lists each kind, and `splits` makes a `Dataset`."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from seldjax.datasets import custom, desed, tau_starss
from seldjax.datasets.dataset import ALL, SPLITS, Dataset, Request
from seldjax.datasets.listing import Folder, Listing
from seldjax.datasets.splits import make_dataset
from seldjax.errors import UserError, require
from seldjax.formats.audio import FORMATS
from seldjax.microphones import STEREO, TETRAHEDRON, MicArray

__all__ = ["find_sed", "find_seld"]


def find_seld(
    root: Path,
    *,
    format: str | None = None,
    prefer_foa: bool = False,
    train_folds: Sequence[int] | None = None,
    val_folds: Sequence[int] | None = None,
    test_folds: Sequence[int] | None = None,
    **fields: Any,
) -> Dataset:
    """Reads a SELD dataset and splits it: TAU-NIGENS, STARSS, or audio with a table of events.

    Args:
        format: "foa", "mic" or "both". By default what is present, or FOA alone if `prefer_foa`.
        train_folds, val_folds, test_folds: None for the dataset's own, empty for none.
        fields: those of `Request`.
    """
    if format not in (None, *FORMATS):
        raise UserError(f"data.format is {format!r}. Use foa, mic or both.")
    request, folder = Request(**fields), Folder.scan(root)
    asked = {"train": train_folds, "val": val_folds, "test": test_folds}

    def list_root(folder: Folder, main: Listing | None = None) -> Listing:
        array = _array_of(folder, request.array)
        layouts = main.layouts if main else FORMATS.get(format or "mic" * bool(array))
        require(
            not array or layouts == ("mic",),
            f"{folder.root} holds the channels of an array, which do not go with FOA. Leave "
            "data.format unset, and give all roots the same array.",
        )
        if not tau_starss.recognises(folder):
            own = dict.fromkeys(SPLITS, None) if main else asked
            return dataclasses.replace(custom.list_seld(folder, layouts, own, request), array=array)
        if main:
            listing = tau_starss.list_extra(folder, main)
        else:
            listing = tau_starss.list_folds(folder, layouts, prefer_foa, asked)
        return dataclasses.replace(listing, array=array or TETRAHEDRON)

    main = list_root(folder)
    extras = _list_extras(root, request, functools.partial(list_root, main=main))
    for extra in extras:
        require(
            (extra.array or TETRAHEDRON) == (main.array or TETRAHEDRON),
            f"data.extra_roots: {extra.root} is of another array than {root}. Set data.array to "
            "that of both, or leave it out.",
        )
    return make_dataset(main, extras, request)


def _array_of(folder: Folder, given: MicArray | None) -> MicArray | None:
    """The array that the user or the dataset states. If both do, they must agree."""
    own = folder.array or (STEREO if tau_starss.is_stereo(folder) else None)
    require(
        not (own and given) or own == given,
        f"{folder.root} is of the array {own}, but data.array is {given}. Use the dataset with a "
        "model of its own array.",
    )
    return given or own


def find_sed(root: Path, **fields: Any) -> Dataset:
    """Reads a SED dataset and splits it: DESED, or audio with a user's own labels.

    `fields` are those of `Request`.
    """
    request, folder = Request(**fields), Folder.scan(root)

    def list_root(folder: Folder, needed: Collection[str] = ("train",)) -> Listing:
        if desed.recognises(folder):
            return desed.list_desed(folder, needed, request)
        return custom.list_sed(folder, request)

    # Class names that come from the tables must not depend on the splits asked for.
    needs_few = ALL not in request.splits and (request.classes or folder.classes)
    main = list_root(folder, request.splits if needs_few else SPLITS)
    return make_dataset(main, _list_extras(root, request, list_root), request)


def _list_extras(
    root: Path, request: Request, list_root: Callable[[Folder], Listing]
) -> list[Listing]:
    places = [root.resolve()]
    for extra in request.extra_roots:
        place = extra.resolve()
        for other in places:
            if place.is_relative_to(other) or other.is_relative_to(place):
                raise UserError(
                    f"data.extra_roots: {extra} overlaps {other}, so recordings would be used "
                    "twice. Keep each dataset in a folder of its own."
                )
        places.append(place)
    return [
        list_root(Folder.scan(extra)) for extra in request.extra_roots if "train" in request.splits
    ]
