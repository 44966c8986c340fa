"""Zenodo's record API: the licence of a record, and the size and checksum of its files."""

import dataclasses
import json
import os
import re

from seldjax.display.phrases import printable, some
from seldjax.downloads import transfer
from seldjax.downloads.catalogue import KNOWN_MD5
from seldjax.downloads.transfer import RemoteFile
from seldjax.errors import UserError, require

SERVER_VARIABLE = "SELDJAX_ZENODO_URL"


@dataclasses.dataclass(frozen=True)
class Record:
    """Holds what Zenodo says of one version of a dataset."""

    number: int
    page: str
    licence: str
    files: dict[str, RemoteFile]

    def parts_of(self, name: str) -> list[RemoteFile]:
        """Returns the file `name`, after its `.z01`, `.z02` and so on if it is a split zip."""
        require(
            name in self.files,
            f"{self.page} has no {name}, but {some(self.files, 8) or 'no open file'}. Download "
            "the dataset from there by hand.",
        )
        part_name = re.compile(re.escape(name.removesuffix(".zip")) + r"\.z\d\d")
        names = [*sorted(filter(part_name.fullmatch, self.files)), name]
        parts = [self.files[name] for name in names]
        for part in parts:
            known = KNOWN_MD5.get((self.number, part.name), part.md5)
            require(
                part.md5 == known,
                f"{self.page} lists {part.name} with another MD5 checksum than the published "
                f"{known}.\nUnset {SERVER_VARIABLE} if it is set, or else see that page for why.",
            )
        return parts


def read_record(number: int) -> Record:
    """Asks Zenodo, or the mirror that `SELDJAX_ZENODO_URL` names, about a record."""
    server = (os.environ.get(SERVER_VARIABLE) or "https://zenodo.org").rstrip("/")
    page, api = f"{server}/records/{number}", f"{server}/api/records/{number}"
    body = transfer.read(api)
    try:
        record, files = json.loads(body), {}
        for file in record["files"]:
            name, md5 = file["key"], file["checksum"].removeprefix("md5:")
            url = f"{page}/files/{name}?download=1"
            files[name] = RemoteFile(name, url, int(file["size"]), md5)
        licence = (record["metadata"].get("license") or {}).get("id", "not stated")
        return Record(number, page, printable(licence), files)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UserError(
            f"{api} did not answer with a list of files.\nIf this network has a login page, sign "
            f"in and try again. Otherwise download the dataset by hand from {page}."
        ) from None
