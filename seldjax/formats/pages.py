"""A self-contained HTML page. Its last line is a hash, by which an unedited one is known."""

import dataclasses
import html
import os
from pathlib import Path

from seldjax.errors import require
from seldjax.formats.files import replacing
from seldjax.formats.identity import digest


def _seal(body: bytes) -> bytes:
    return f"<!-- seldjax {digest(body)} -->\n".encode()


def refuse_foreign(path: Path) -> None:
    """Refuses a path that holds anything but a page that seldjax wrote and nobody has edited."""
    if os.path.lexists(path):
        content = path.read_bytes() if path.is_file() else b""
        body = content[: -len(_seal(b""))]
        require(
            content == body + _seal(body),
            f"{path} is not a report of seldjax's, or has been edited. Choose another --report.",
        )


@dataclasses.dataclass(frozen=True, repr=False)
class Page:
    """A page of HTML, which a notebook shows."""

    text: str

    def save(self, path: str | os.PathLike) -> None:
        """Writes the page, in place of nothing but another of ours."""
        refuse_foreign(Path(path))
        body = f"{self.text}\n".encode(errors="replace")
        with replacing(Path(path)) as partial:
            partial.write_bytes(body + _seal(body))

    def __repr__(self) -> str:
        return f"<A page of {len(self.text) / 1e6:.1f} MB. Show it in a notebook, or call save.>"

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 80vh; border: 0"
        return f'<iframe style="{style}" srcdoc="{html.escape(self.text)}"></iframe>'
