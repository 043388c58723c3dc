import pytest

from zipoverlay.archive import Archive, Pool


@pytest.fixture
def descriptors():
    pool = Pool()
    yield pool
    pool.close()


@pytest.fixture
def zip_path(tmp_path):
    return tmp_path / "pkg.zip"


@pytest.fixture
def load(zip_path, descriptors):
    """Opens the given bytes as `pkg.zip`."""

    def load(data):
        zip_path.unlink(missing_ok=True)
        zip_path.write_bytes(data)
        return Archive(str(zip_path), descriptors)

    return load
