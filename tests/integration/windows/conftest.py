import shutil

import pytest

from lab import wine


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    if reason := wine.obstacle():
        pytest.skip(reason)
    directory = tmp_path_factory.mktemp("wine")
    yield wine.Prefix(directory)
    shutil.rmtree(directory)
