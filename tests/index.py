"""A package index on loopback, with tiny real wheels and sdists."""

import contextlib
import functools
import http.server
import io
import tarfile
import threading
import zipfile


def wheel(folder, name, version, *requires, files=None, metadata=(), tag="py3-none-any"):
    """Write a wheel into `folder`. `files` is {path: text}; `metadata` is further header lines."""
    stem = f"{name.replace('-', '_')}-{version}"
    info = f"{stem}.dist-info"
    head = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *metadata]
    members = (files or {}) | {
        f"{info}/METADATA": "\n".join([*head, *(f"Requires-Dist: {line}" for line in requires)]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{stem}-{tag}.whl", "w") as archive:
        for member, text in members.items():
            archive.writestr(member, text)
    return path


def publish(index, name, version, *requires, **more):
    """Put a wheel on the index whose root folder is `index`."""
    return wheel(index / name, name, version, *requires, **more)


def publish_sdist(index, name, version, files):
    stem = f"{name.replace('-', '_')}-{version}"
    info = {"PKG-INFO": f"Metadata-Version: 1.1\nName: {name}\nVersion: {version}\n"}
    (index / name).mkdir(parents=True, exist_ok=True)
    with tarfile.open(path := index / name / f"{stem}.tar.gz", "w:gz") as archive:
        for member, text in (info | files).items():
            entry = tarfile.TarInfo(f"{stem}/{member}")
            entry.size, entry.mtime = len(text.encode()), 1_600_000_000
            archive.addfile(entry, io.BytesIO(text.encode()))
    return path


class _Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *words):
        pass


@contextlib.contextmanager
def serve(folder, port=0):
    """The URL of `folder`, whose listings pip and uv read as an index with no upload dates."""
    handler = functools.partial(_Quiet, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", port), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{running.server_port}"
        finally:
            running.shutdown()
