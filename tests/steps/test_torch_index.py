"""PyTorch's own index, played by a loopback server, with the real uv."""

import functools
import http.server
import json
import os
import subprocess
import sys
import threading
import venv
import zipfile

import pip
import pytest
import uv

from tests.support import REPO, resolved


def publish(index, name, version, *requires):
    folder = index / name
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        metadata = [*lines, *(f"Requires-Dist: {line}" for line in requires)]
        wheel.writestr(f"{info}/METADATA", "\n".join(metadata))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", f"{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n")


@pytest.fixture
def server(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_torch_comes_from_its_index_and_no_requirement_replaces_it(make_repo, tmp_path, server):
    publish(tmp_path / "cu118", "torch", "2.1.2+cu118", "sympy")
    publish(tmp_path / "cu118", "torchvision", "0.16.2+cu118", "torch==2.1.2", "numpy")
    for package in ("torch 2.1.2", "torch 2.9.0", "sympy 1.12", "numpy 1.26.4", "numpy 2.2.0"):
        publish(tmp_path / "pypi", *package.split())
    publish(tmp_path / "pypi", "einops", "0.7", "torch")
    publish(tmp_path / "pypi", "einops", "0.9", "torch>=2.9")
    repo = make_repo(REPO | {"requirements.txt": "torch==2.1.2\ntorchvision\neinops"})
    plan = resolved(repo, "--cuda", "11.8")
    assert plan["recipe"]["torch_index"] == "https://download.pytorch.org/whl/cu118"
    plan["recipe"] |= {"torch_index": f"{server}/cu118", "tools": []}
    (repo / ".envsolve/envsolve.json").write_text(json.dumps(plan))
    prefix = tmp_path / "env"
    venv.create(prefix, symlinks=True)
    (prefix / "bin/uv").symlink_to(uv.find_uv_bin())
    (prefix / "pip").symlink_to(pip.__path__[0])
    env = os.environ | {"PYTHONPATH": str(prefix)}
    env |= {"PATH": f"{prefix}/bin:/usr/bin:/bin", "UV_INDEX_URL": f"{server}/pypi"}
    for step in (["torch", *plan["recipe"]["torch"]], ["requirements"]):
        subprocess.run(
            [prefix / "bin/python", repo / ".envsolve/steps", *step], env=env, check=True
        )
    site = prefix / "lib/python{}.{}/site-packages".format(*sys.version_info)
    assert sorted(path.stem for path in site.glob("*.dist-info")) == [
        "einops-0.7",
        "numpy-1.26.4",
        "sympy-1.12",
        "torch-2.1.2+cu118",
        "torchvision-0.16.2+cu118",
    ]
