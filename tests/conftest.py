from pathlib import Path

import pytest
from hypothesis import settings

from fairkeep.settings import load_settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which is kept beside the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not at ../shared/data")
    return folder


@pytest.fixture
def configure(tmp_path):
    """Writes the given text as `fairkeep.toml` in the test's folder, and loads it."""

    def write(text):
        (tmp_path / "fairkeep.toml").write_text(text, encoding="utf-8")
        return load_settings(tmp_path / "fairkeep.toml")

    return write
