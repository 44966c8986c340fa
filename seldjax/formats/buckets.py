"""Paths in Cloud Storage, and what to tell the user when a bucket cannot be used."""

import contextlib
import logging
import os
from collections.abc import Iterator

from seldjax.errors import UserError, first_line


def in_bucket(path: str | os.PathLike) -> bool:
    """Says whether this is a gs:// address, rather than a path on a disk."""
    return os.fspath(path).startswith("gs://")


def configure_gcsfs() -> None:
    """Makes the settings of the bucket's client that the user has not made."""
    import fsspec.config

    # Other processes write to the bucket, so listings go stale.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
    logger = logging.getLogger("gcsfs")
    if not logger.level:  # it would log a traceback for each error that it goes on to raise
        logger.setLevel(logging.CRITICAL)


@contextlib.contextmanager
def reaching(path: str | os.PathLike) -> Iterator[None]:
    """Turns a failure to use a bucket into a `UserError`. A disk's errors pass unchanged."""
    try:
        yield
    except Exception as error:  # gcsfs, aiohttp and google-auth each have kinds of their own
        if not in_bucket(path) or isinstance(error, UserError):
            raise
        raise UserError(
            f"Could not use {path} ({type(error).__name__}: {first_line(error)}).\n"
            "Check the connection, and that the bucket exists and lets you in. Outside Google "
            "Cloud, sign in with: gcloud auth application-default login"
        ) from error
