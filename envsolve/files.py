"""Reading text, writing atomically, and finding the data that ships with envsolve."""

import os
from pathlib import Path

import webencodings


def decode(data: bytes) -> str:
    """Text as people save it: UTF-8, or whatever its byte order mark names."""
    text: str = webencodings.decode(data, "utf-8")[0]
    return text


def write_atomic(path: Path, data: bytes, *, executable: bool = False) -> None:
    """Replace `path` whole or not at all, making its folder first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.touch(0o777 if executable else 0o666, exist_ok=False)
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def data_dir(name: str) -> Path:
    """`knowledge` or `templates`: inside an installed wheel, else beside the checkout's package."""
    package = Path(__file__).parent
    installed = package / "_data" / name
    return installed if installed.is_dir() else package.parent / name
