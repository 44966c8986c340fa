"""Fetching over HTTP: trying again, carrying on after a break, and checking what arrived."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import requests

from seldjax.display.phrases import counted
from seldjax.display.progress import byte_progress, warn
from seldjax.errors import UserError
from seldjax.version import VERSION

PAUSES = (1, 2, 4, 8, 16)  # seconds before each further try, while nothing new arrives
TIMEOUT_SECONDS = 60.0
_LONGEST_PAUSE = 120
_BLOCK_BYTES = 2**16
_BUSY = (408, 429, 500, 502, 503, 504)
# Zenodo limits clients that give no name of their own. Ranges count bytes that are not encoded.
_HEADERS = {"User-Agent": f"seldjax/{VERSION}", "Accept-Encoding": "identity"}

Result = TypeVar("Result")


class RemoteFile(NamedTuple):
    """Describes a file on a server."""

    name: str
    url: str
    size: int
    md5: str


class _Setback(Exception):
    """A failure that may pass, with the seconds that the server asks us to wait."""

    def __init__(self, cause: str, wait: int = 0) -> None:
        super().__init__(cause)
        self.wait = wait


def read(url: str) -> bytes:
    """Returns the body of a small page."""

    def attempt() -> bytes:
        with _get(url) as response:
            return response.content

    return _keep_trying(url, attempt)


def fetch(file: RemoteFile, path: Path) -> None:
    """Downloads `file` to `path`, after any bytes that are there already, and checks its MD5."""
    path.touch()
    with byte_progress(f"downloading {file.name}", file.size) as show:
        _keep_trying(file.url, lambda: _fetch_rest(file, path, show), lambda: path.stat().st_size)
    if (found := _md5_of(path)) != file.md5:
        path.unlink()
        raise UserError(
            f"{file.name} arrived damaged: its MD5 checksum is {found}, not {file.md5}.\n"
            "That copy is removed. Run the same command to fetch it again."
        )


def _fetch_rest(file: RemoteFile, path: Path, show: Callable[[int], None]) -> None:
    if (start := path.stat().st_size) >= file.size:
        return
    with _get(file.url, start) as response:
        if response.status_code != 206:  # the server ignores ranges, and sends it all
            start = 0
        elif not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
            raise _Setback("the server sent another part of the file")
        # Checked first, so that a proxy's page of apology does not replace hours of work.
        length = response.headers.get("Content-Length")
        if start == 0 and length not in (None, str(file.size)):
            raise _Setback(f"the server sent something else than the file's {file.size:,} bytes")
        with path.open("ab" if start else "wb") as output:
            for block in response.iter_content(_BLOCK_BYTES):
                output.write(block)
                show(output.tell())
                if output.tell() > file.size:  # it might never end, and its checksum will fail
                    break
    if path.stat().st_size < file.size:
        raise _Setback("the connection was cut")


@contextlib.contextmanager
def _get(url: str, start: int = 0) -> Iterator[requests.Response]:
    """Yields a successful response. A failure while its body is read is translated too."""
    headers = _HEADERS | ({"Range": f"bytes={start}-"} if start else {})
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            answer = f"the server answered {response.status_code}"
            if response.status_code in _BUSY:
                wait = response.headers.get("Retry-After", "")
                raise _Setback(answer, int(wait) if wait.isdecimal() else 0)
            if not response.ok:
                raise UserError(
                    f"Could not fetch {url}: {answer}.\nTry it in a browser. If it works there, "
                    "download and unpack the dataset by hand."
                )
            yield response
    except requests.exceptions.SSLError:
        raise _Setback("no secure connection (a proxy may need REQUESTS_CA_BUNDLE)") from None
    except requests.exceptions.ChunkedEncodingError:
        raise _Setback("the connection was cut") from None
    except (requests.ConnectionError, requests.Timeout):
        raise _Setback("the server does not answer") from None
    except requests.RequestException as error:
        raise UserError(f"Could not fetch {url}: {error}. Check the address.") from None


def _keep_trying(
    url: str, attempt: Callable[[], Result], arrived: Callable[[], int] = lambda: 0
) -> Result:
    """Repeats `attempt` for as long as more bytes have `arrived`, and a few times beyond."""
    most, failures = arrived(), 0
    while True:
        try:
            return attempt()
        except _Setback as setback:
            if arrived() > most:
                most, failures = arrived(), 0
            if failures == len(PAUSES):
                raise UserError(
                    f"Could not fetch {url}: {setback}.\nCheck the network, or wait, and run the "
                    "same command again. It carries on from where it stopped."
                ) from None
            pause = min(max(PAUSES[failures], setback.wait), _LONGEST_PAUSE)
            warn(f"Trying again in {counted(pause, 'second')}: {setback}.")
            time.sleep(pause)
            failures += 1


def _md5_of(path: Path) -> str:
    hashed = hashlib.md5(usedforsecurity=False)
    with (
        path.open("rb") as file,
        byte_progress(f"checking {path.name}", path.stat().st_size) as show,
    ):
        while block := file.read(_BLOCK_BYTES):
            hashed.update(block)
            show(file.tell())
    return hashed.hexdigest()
