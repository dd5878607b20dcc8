from concurrent.futures import ThreadPoolExecutor

import pytest

from envsolve.model import files
from envsolve.probe import files as probe_files


@pytest.mark.parametrize("write", [files.write_atomic, probe_files.write_atomic])
def test_threads_that_write_one_file_at_once_each_write_it_whole(tmp_path, write):
    contents = [bytes([n]) * 100_000 for n in range(200)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda data: write(tmp_path / "file", data), contents))
    assert (tmp_path / "file").read_bytes() in contents
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
