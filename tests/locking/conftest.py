"""A package index and a conda channel on loopback, and plans that use nothing else."""

import base64
import hashlib
import io
import json
import os
import socket
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest

from envsolve.model.plan import Plan, Recipe, Torch
from envsolve.model.plan.packages import Packages
from envsolve.model.request import Request
from envsolve.model.values import Toolchain


def tar(files, mode):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.projects, self.files, self.records, self.channels = {}, {}, {}, {}
        self.login, self.cache_control = "", "no-store"

    def wheel(self, name, version, requires=(), date="2020-01-01", tag="py3-none-any"):
        info = f"{name}-{version}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(f"{name}.py", "")
            archive.writestr(
                f"{info}/METADATA", metadata + "".join(f"Requires-Dist: {r}\n" for r in requires)
            )
            archive.writestr(
                f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
            )
            archive.writestr(f"{info}/RECORD", "")
        return self.publish(name, f"{name}-{version}-{tag}.whl", buffer.getvalue(), date)

    def sdist(self, name, version, backend, requires=()):
        system = f"requires = {json.dumps(requires)}\nbuild-backend = 'own'\nbackend-path = ['.']"
        files = {"pyproject.toml": f"[build-system]\n{system}\n", "own.py": backend}
        data = tar({f"{name}-{version}/{path}": text for path, text in files.items()}, "w:gz")
        self.publish(name, f"{name}-{version}.tar.gz", data, "2020-01-01")

    def conda(self, name, version, depends=(), channel="conda-forge", build="0", subdir="linux-64"):
        index = {"name": name, "version": version, "build": build, "build_number": 0}
        index |= {"depends": list(depends), "subdir": subdir}
        files = {"info/index.json": json.dumps(index), "info/files": f"{name}.txt\n"}
        data = tar(files | {f"{name}.txt": version}, "w:bz2")
        sums = {kind: hashlib.new(kind, data).hexdigest() for kind in ("md5", "sha256")}
        file = f"{name}-{version}-{build}.tar.bz2"
        self.records[file] = index | sums | {"size": len(data)}
        self.files[file] = data
        self.channels[file] = channel

    def publish(self, name, file, data, date):
        sha256 = hashlib.sha256(data).hexdigest()
        link = {"filename": file, "url": f"/files/{file}", "hashes": {"sha256": sha256}}
        self.projects.setdefault(name, []).append(
            link | ({"upload-time": f"{date}T12:00:00Z"} if date else {})
        )
        self.files[file] = data
        return sha256


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server
        *_, folder, name = self.path.rstrip("/").split("/")
        status, kind, body = 200, "application/octet-stream", registry.files.get(name)
        if name in registry.projects:
            kind = "application/vnd.pypi.simple.v1+json"
            page = {"meta": {"api-version": "1.0"}, "name": name, "files": registry.projects[name]}
            body = json.dumps(page).encode()
        elif name == "repodata.json":
            packages = {
                file: record
                for file, record in registry.records.items()
                if f"/{registry.channels[file]}/{record['subdir']}/" in self.path
            }
            body = json.dumps({"info": {"subdir": folder}, "packages": packages}).encode()
        login = "Basic " + base64.b64encode(registry.login.encode()).decode()
        if registry.login and self.headers["Authorization"] != login:
            status, body = 401, b""
        elif body is None:
            status, body = 404, b""
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        if registry.cache_control:
            self.send_header("Cache-Control", registry.cache_control)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """Every client is pointed at it, and sees none of the developer's settings."""
    server = Registry()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "CONDA", "MAMBA")):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    (tmp_path / ".condarc").write_text(f"channel_alias: {server.url}\n")
    server.wheel("torch", "2.1.2", date="2023-12-14")
    server.conda("zlib", "1.2")
    server.conda("lang", "3.10", ["zlib >=1.2", "__glibc >=2.17"])
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def dead_url():
    """A port that this test holds, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def write_plan(tmp_path):
    def write(*requirements, python="3.10", platform="linux-64", recipe=(), request=(), **packages):
        toolchain = Toolchain(
            platform=platform, python=python, torch="2.1.2", torch_cuda="12.1",
            torch_origin="pypi", torch_archs=(), cxx_default=17, cxx_min=17, sms=(86,),
            gpu_visible=False,
        )  # fmt: skip
        fields = {"channels": ("conda-forge",), "conda": ("lang=3.10",), "torch": ("torch==2.1.2",)}
        chosen = Packages(requirements=requirements, **packages)
        made = Recipe(manager="conda", packages=chosen, **fields | dict(recipe))
        plan = Plan(
            platform=platform, gpus=(), python=python, torch=Torch("2.1.2", "12.1", "pypi"),
            toolkit=None, compiler=None, arch_list=(), min_driver="", env={}, patches=(),
            deviations=(), reasons=(), warnings=(), evidence="inferred", flags=(), repo="..",
            toolchain=toolchain, request=Request(**dict(request)),
            sources=("pypi", "conda-forge"), digest=made.digest(), recipe=made,
        )  # fmt: skip
        out = tmp_path / "out dir"
        out.mkdir(exist_ok=True)
        (out / "envsolve.json").write_bytes(msgspec.json.encode(plan))
        return out

    return write


@pytest.fixture
def papers(registry, make_repo, tmp_path, monkeypatch):
    from tests.locking.papers import Papers

    return Papers(registry, make_repo, tmp_path, monkeypatch)
