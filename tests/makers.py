"""Stand-ins on loopback for PyTorch's index, NVIDIA's channel and pages of wheels.

Like the real ones, they give no dates and often no hashes, escape the `+` of a local version, keep
a file elsewhere than its listing, serve ranges, and answer 403 for whatever they lack.
"""

import hashlib
import http.server
import io
import json
import re
import shutil
import tarfile
import threading
from urllib.parse import quote, unquote

FAULTS = ("hangs", "hangs up", "forbids", "breaks", "forbids files", "cuts files")


class Maker(http.server.ThreadingHTTPServer):
    """Serves the folder `root`, unless `fault` is one of FAULTS."""

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.url, self.fault = root, f"http://127.0.0.1:{self.server_port}", ""
        self.ended, self.redirects = threading.Event(), {}
        root.mkdir(parents=True, exist_ok=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # a client that reads only the start of a file hangs up

    def page(self, path, *wheels, hashed=False):
        """List wheels that are inside `root`, and return the page's URL."""
        links = ""
        for file in wheels:
            fragment = f"#sha256={_hash(file, 'sha256')}" if hashed else ""
            href = quote(file.relative_to(self.root).as_posix())
            links += f'<a href="/{href}{fragment}">{file.name}</a><br/>\n'
        page = self.root / (f"{path}index.html" if path.endswith("/") else path)
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(f"<!DOCTYPE html>\n<html><body>\n{links}</body></html>")
        return f"{self.url}/{quote(path)}"

    def conda(self, channel, name, version, files=(), depends=()):
        """Add a package to a channel. `files` is {its path in the prefix: a file or a link}."""
        folder, files = self.root / channel / "linux-64", dict(files)
        for subdir in (folder, folder.with_name("noarch")):
            if not subdir.exists():
                subdir.mkdir(parents=True)
                (subdir / "repodata.json").write_text('{"packages": {}}')
        about = {"name": name, "version": version, "build": "0", "build_number": 0}
        about |= {"depends": list(depends), "subdir": "linux-64"}
        info = {"info/index.json": json.dumps(about), "info/files": "\n".join([*files, ""])}
        package = folder / f"{name}-{version}-0.tar.bz2"
        with tarfile.open(package, "w:bz2", compresslevel=1) as archive:
            for path, text in info.items():
                member = tarfile.TarInfo(path)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
            for path, file in files.items():
                archive.add(file, path)
        about |= {kind: _hash(package, kind) for kind in ("md5", "sha256")}
        listed = json.loads((folder / "repodata.json").read_text())
        listed["packages"][package.name] = about | {"size": package.stat().st_size}
        (folder / "repodata.json").write_text(json.dumps(listed))


def _hash(file, kind):
    digest = hashlib.new(kind)
    with file.open("rb") as stream:
        for block in iter(lambda: stream.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        fault, path = self.server.fault, unquote(self.path.partition("?")[0])
        file = self.server.root / (f"{path}index.html" if path.endswith("/") else path).lstrip("/")
        is_package = file.suffix in (".whl", ".bz2")
        if fault == "hangs":
            self.server.ended.wait()
        elif fault == "breaks":
            self.send_error(503)
        elif fault == "forbids" or (fault == "forbids files" and is_package):
            self.send_error(403)
        elif path in self.server.redirects:
            self.send_response(302)
            self.send_header("Location", self.server.redirects[path])
            self.end_headers()
        elif fault != "hangs up" and not file.is_file():
            self.send_error(404 if "repodata" in file.name else 403)  # a channel is not on S3
        elif fault != "hangs up":
            self._send(file, cut=fault == "cuts files" and is_package)

    do_HEAD = do_GET

    def _send(self, file, cut):
        size = file.stat().st_size
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        first, last = (
            (int(asked[1]), min(int(asked[2] or size), size - 1)) if asked else (0, size - 1)
        )
        self.send_response(206 if asked else 200)
        kind = {".html": "text/html", ".json": "application/json"}.get(file.suffix)
        self.send_header("Content-Type", kind or "binary/octet-stream")
        self.send_header("Content-Length", str(last - first + 1))
        self.send_header("Accept-Ranges", "bytes")
        if asked:
            self.send_header("Content-Range", f"bytes {first}-{last}/{size}")
        self.end_headers()
        if self.command == "GET":
            with file.open("rb") as stream:
                stream.seek(first)
                if asked or cut:
                    self.wfile.write(stream.read(100 if cut else last - first + 1))
                else:
                    shutil.copyfileobj(stream, self.wfile)

    def log_message(self, *_):
        pass
