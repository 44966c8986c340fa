import os
import signal
import tempfile
from pathlib import Path

import pytest

# Set before JAX starts, and inherited by workers and commands, which so share compiled programs.
if "SELDJAX_TEST_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["SELDJAX_TEST_CACHE"] = os.environ["XDG_CACHE_HOME"] = _cache.name
    os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{_cache.name}/compiled"
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
# Tiny networks take far longer to compile than to run.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
)
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# No test may reach Zenodo, even by running an example from the docs.
os.environ["SELDJAX_ZENODO_URL"] = "no-server"
# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_data():
    """Third-party data that is not ours to commit. Tests that need it are skipped without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party test data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def datasets(tmp_path_factory):
    """A tiny dataset of each task. Tests that change one copy it first."""
    import seldjax
    from tests.support import tiny

    roots = {task: tmp_path_factory.mktemp(task) for task in ("seld", "sed")}
    for task, root in roots.items():
        seldjax.synthesise(tiny(task), root)
    return roots


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A SELD dataset with enough events to learn from, and for its scores to be steady."""
    import seldjax
    from tests.support import tiny

    root, sizes = tmp_path_factory.mktemp("scenes"), {"train": 48, "val": 8, "test": 8}
    more = {f"synth.{split}_scenes": size for split, size in sizes.items()}
    seldjax.synthesise(
        tiny("seld", more=more | {"synth.format": "foa", "synth.seconds": 20.0}), root
    )
    return root


@pytest.fixture(scope="session")
def runs(datasets, tmp_path_factory):
    """A tiny finished run of each task, trained enough to find events."""
    import seldjax
    from tests.support import LONGER, tiny

    return {
        task: seldjax.train(tiny(task, root, LONGER), tmp_path_factory.mktemp(f"{task}-run"))
        for task, root in datasets.items()
    }
