"""Logs as people have them give what a clean one gives."""

import io
import textwrap
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envsolve.repair.diagnosis.reading import read
from envsolve.repair.diagnosis.signatures import load_signatures
from envsolve.repair.diagnosis.stream import BLOCK

SIGNATURES = load_signatures()
ERROR = (
    "/usr/local/cuda-11.3/include/crt/host_config.h:139:2: error: #error -- unsupported GNU "
    "version! gcc versions later than 10 are not supported!"
)
LINES = ["running build_ext", "FAILED: op.o", ERROR, "ninja: build stopped: subcommand failed."]
LOG = "\n".join(LINES) + "\n"


def found(data):
    stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
    return [(entry.cause, hit.line, hit.groups) for entry, hit in read(stream, SIGNATURES).causes]


def at(line):
    return [("gcc-too-new", line, {"gcc_max": "10"})]


@pytest.mark.parametrize(
    "data",
    [
        LOG,
        LOG.upper(),
        LOG.replace("\n", "\r\n").encode("utf-16"),
        LOG.encode("utf-16-le"),
        LOG.encode("utf-8-sig"),
        "编译".encode("gbk") + LOG.encode(),
        LOG.replace("unsupported", "\x1b[01;31m\x1b[Kunsupported\x1b[m\x1b[K"),
        LOG.replace("running", "10%\r55%\r100%\rrunning"),
    ],
    ids=["plain", "upper", "powershell", "appended", "bom", "gbk", "colour", "progress"],
)
def test_encodings_and_control_codes(data):
    assert found(data) == at(3)


@given(
    width=st.integers(20, 130),
    prefix=st.sampled_from(["", "      ", "#12 4.512 ", "2025-01-02T03:04:05.6789012Z ", "│ "]),
    by_word=st.booleans(),
)
def test_wrapped_and_prefixed_lines(width, prefix, by_word):
    rows = []
    for line in LINES:
        cut = [line[start : start + width] for start in range(0, len(line), width)]
        rows += textwrap.wrap(line, width) if by_word else cut
    [(cause, line, groups)] = found("".join(f"{prefix}{row}\n" for row in rows))
    assert (cause, groups) == ("gcc-too-new", {"gcc_max": "10"})
    assert "".join(rows[line - 1 :]).replace(" ", "").count("unsupportedGNU") == 1


@pytest.mark.parametrize("shift", [-200, -100, -60, 0, 50])
@pytest.mark.parametrize("filler", ["ok\n", "x"], ids=["lines", "one-line"])
def test_an_error_across_the_edge_of_a_block(filler, shift):
    before = filler * ((2 * BLOCK + shift) // len(filler))
    assert found(before + ERROR + filler * 9000) == at(before.count("\n") + 1)


def test_a_giant_line_is_shown_around_its_error():
    log = io.BytesIO(("-I/inc " * 9000 + ERROR + " -O3" * 9000).encode())
    [(_, hit)] = read(log, SIGNATURES).causes
    assert "unsupported GNU version" in hit.text
    assert len(hit.text) < 500


def test_memory_does_not_grow_with_the_log(tmp_path):
    path = tmp_path / "build.log"
    row = b"copying a/rather/long/path/to/one/of/the/many/modules/of/a/package.py\n"
    rows = 40 * BLOCK // len(row)
    path.write_bytes(row * rows + LOG.encode())
    tracemalloc.start()
    with path.open("rb") as log:
        [(_, hit)] = read(log, SIGNATURES).causes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert hit.line == rows + 3
    assert peak < path.stat().st_size / 2


@given(st.binary(max_size=300))
def test_any_bytes_around_an_error_leave_it_found(junk):
    assert [cause for cause, *_ in found(b"log\n" + junk + b"\n" + LOG.encode())] == ["gcc-too-new"]
