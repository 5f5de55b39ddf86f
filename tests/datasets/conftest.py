import pytest
import webdataset


@pytest.fixture
def write_shard(tmp_path):
    """Writes samples with the webdataset library, and returns the shard's path."""

    def write(name, samples):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with webdataset.TarWriter(str(path)) as writer:
            for sample in samples:
                writer.write(sample)
        return path

    return write


@pytest.fixture
def write(tmp_path):
    """Writes bytes or text to a path under the temporary folder."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
