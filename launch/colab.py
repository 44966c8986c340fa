"""Installs this checkout into Google Colab's Python. The notebooks' first cell runs it."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
# Colab's JAX comes with a plugin that works with that release alone. Each is upgraded by an extra.
EXTRAS = {"jax-cuda12-plugin": "cuda12", "jax-cuda13-plugin": "cuda13", "libtpu": "tpu"}


def versions() -> dict[str, str]:
    """The installed packages' versions, by name."""
    return {each.name.lower().replace("_", "-"): each.version for each in metadata.distributions()}


def install() -> None:
    """Upgrades JAX and its plugin together, and stops if Python still holds an old package."""
    before = versions()
    extras = ",".join(extra for plugin, extra in EXTRAS.items() if plugin in before)
    package = f"{CHECKOUT}[{extras}]" if extras else str(CHECKOUT)
    command = [sys.executable, "-m", "pip", "install", "--quiet", package]
    result = subprocess.run(command, capture_output=True, text=True)  # Colab would hide its output
    if result.returncode:
        raise RuntimeError(f"pip could not install seldjax:\n{result.stderr}")
    changed = {name for name, _ in before.items() - versions().items()}
    if stale := sorted(filter(is_imported, changed)):
        raise RuntimeError(
            f"seldjax is installed, but this session had already imported {', '.join(stale)}. "
            "Choose Runtime > Restart session, and run the notebook again."
        )


def is_imported(package: str) -> bool:
    """Looks at files, since packages may share a name to import, as Google's do."""
    loaded = {getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values())}
    return any(str(file.locate()) in loaded for file in metadata.files(package) or ())


if __name__ == "__main__":
    install()
