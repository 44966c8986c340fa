from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Third-party data that is not ours to commit. Tests that need it are skipped without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party test data is not beside the checkout")
    return folder
