import gc
import os
import signal
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest
from filelock import FileLock

# Set before JAX starts, and inherited by workers and commands, which so share compiled programs.
if "SELDJAX_TEST_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["SELDJAX_TEST_CACHE"] = os.environ["XDG_CACHE_HOME"] = _cache.name
    os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{_cache.name}/compiled"
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
# Tiny networks take far longer to compile than to run.
_FLAGS = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
]
if version("jaxlib").startswith("0.10."):  # later releases lack the emitters that compile quickly
    _FLAGS.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(_FLAGS))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Dozens of processes import the same modules, which are then compiled only once.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
gc.set_threshold(10_000)  # as the command does
# No test may reach Zenodo, even by running an example from the docs.
os.environ["SELDJAX_ZENODO_URL"] = "no-server"
# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The longest test starts first, or one worker would end the run alone."""
    items.sort(key=lambda item: item.originalname != "test_on_eight_devices")


def made_once(name, make):
    """A folder that the first worker to ask fills with `make(folder)`, for all of them."""
    folder = Path(os.environ["SELDJAX_TEST_CACHE"], "made", name)
    done = folder.with_suffix(".done")
    with FileLock(folder.with_suffix(".lock")):
        if not done.exists():
            make(folder)
            done.touch()
    return folder


@pytest.fixture(scope="session")
def shared_data():
    """Third-party data that is not ours to commit. Tests that need it are skipped without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party test data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def datasets():
    """A tiny dataset of each task. Tests that change one copy it first."""
    import seldjax
    from tests.support import tiny

    def of(task):
        return made_once(task, lambda root: seldjax.synthesise(tiny(task), root))

    return {task: of(task) for task in ("seld", "sed")}


@pytest.fixture(scope="session")
def scenes():
    """A SELD dataset with enough events to learn from, and for its scores to be steady."""
    import seldjax
    from tests.support import tiny

    sizes = {"train": 48, "val": 8, "test": 8}
    more = {f"synth.{split}_scenes": size for split, size in sizes.items()}
    config = tiny("seld", more=more | {"synth.format": "foa", "synth.seconds": 20.0})
    return made_once("scenes", lambda root: seldjax.synthesise(config, root))


@pytest.fixture(scope="session")
def runs(datasets):
    """A tiny finished run of each task, trained enough to find events."""
    import seldjax
    from tests.support import LONGER, tiny

    def of(task):
        config = tiny(task, datasets[task], LONGER)
        return seldjax.load(made_once(f"{task}-run", lambda to: seldjax.train(config, to)))

    return {task: of(task) for task in datasets}
