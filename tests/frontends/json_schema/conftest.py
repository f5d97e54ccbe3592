import tarfile

import pytest


@pytest.fixture(scope="session")
def official_suite(shared_dir, tmp_path_factory):
    """The folder of the JSON Schema Test Suite."""
    folder = tmp_path_factory.mktemp("suite")
    with tarfile.open(shared_dir / "corpora" / "json-schema-test-suite.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir())
