"""A package index on the loopback interface, holding tiny wheels written here."""

import io
import json
import random
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from typer.testing import CliRunner

from envsolve.cli.kb import app

LINUX = "manylinux_2_28_x86_64"
HELPER = """
MINIMUM_GCC_VERSION = (5, 0, 0)
CUDA_GCC_VERSIONS: VersionMap = {
    '11.0': (MINIMUM_GCC_VERSION, (10, 0)),
    '13.0': ((6, 0, 0), (16, 0)),
}
low, max_excl_compiler_version = CUDA_GCC_VERSIONS[cuda]
supported_arches = ['8.0', '8.6',
                    '9.0a', '12.0']
host, device, sycl = '-std=c++20', '-std=c++20', '-std=c++23'
"""


class FakeIndex:
    def __init__(self):
        self.files = {}
        self.dates = {}
        self.yanked = set()
        self.log = []
        self.html = False
        self.fault = lambda handler: False  # true once it has answered the request itself
        self.url = ""

    def add(self, filename, members, date="2031-01-01"):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name, (2030, 12, 24, 0, 0, 0)), content)
        self.files[filename] = buffer.getvalue()
        self.dates[filename] = date

    def torch(self, version, cuda="13.0", pythons=(312,), tag=LINUX, date="2031-01-01", **members):
        flags = ";".join(f"arch=compute_{sm},code=sm_{sm}" for sm in members.get("sms", (86, 120)))
        requires = members.get("requires", ["cuda-toolkit[cusparse,cusolver]", "nvidia-cublas"])
        files = {
            "torch/version.py": f"cuda: Optional[str] = {cuda!r}\r\n",
            "torch/utils/cpp_extension.py": members.get("helper", HELPER),
            "torch/include/ATen/ATen.h": "#if __cplusplus < 201703L\n#error old\n#endif\n",
            "torch/include/c10/util/C++17.h": "#if __GNUC__ < 9\n#error old\n#endif\n",
            "torch/lib/libtorch.so": random.Random(0).randbytes(members.get("size", 10)),
            "torch/include/ATen/cuda/CUDAConfig.h": f'#define NVCC_FLAGS_EXTRA "{flags}"',
            "torch.dist-info/METADATA": "".join(f"Requires-Dist: {r}\n" for r in requires),
        }
        for python in pythons:
            self.add(f"torch-{version}-cp{python}-cp{python}-{tag}.whl", files, date)

    def companion(self, name, version, torch, tags="py3-none", date="2031-01-01"):
        metadata = f"Requires-Dist: torch{torch}\n" if torch else "Name: companion\n"
        self.add(f"{name}-{version}-{tags}-{LINUX}.whl", {"x.dist-info/METADATA": metadata}, date)

    def cuda(self, version, gcc=15, msvc=(1920, 1950), project="nvidia_cuda_crt"):
        header = f"#if __GNUC__ > {gcc}\n#if _MSC_VER < {msvc[0]} || _MSC_VER >= {msvc[1]}\n"
        self.add(f"{project}-{version}-py3-none-{LINUX}.whl", {"x/crt/host_config.h": header})

    def pip_toolkit(self, version):
        self.add(f"cuda_toolkit-{version}-py3-none-any.whl", {})
        for tag in (LINUX, "manylinux2014_aarch64", "win_amd64"):
            self.add(f"nvidia_cuda_nvcc-{version}-py3-none-{tag}.whl", {})

    def listing(self, project):
        names = [n for n in self.files if n.startswith(project.replace("-", "_") + "-")]
        if self.html:
            flags = {n: " data-yanked" * (n in self.yanked) for n in names}
            links = (f'<a href="../../files/{n}#sha256=0"{flags[n]}>{n}</a>' for n in names)
            return "text/html", "".join(links)
        links = [
            {
                "filename": name,
                "url": f"/files/{name}",
                "upload-time": f"{self.dates[name]}T10:00:00Z",
                "yanked": name in self.yanked and "broken",
            }
            for name in names
        ]
        return "application/vnd.pypi.simple.v1+json", json.dumps({"files": links})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server.index
        index.log.append((self.path, self.headers.get("Range")))
        if index.fault(self):
            return
        kind, name = self.path.strip("/").split("/")[-2:]
        if kind == "simple":
            content_type, page = index.listing(name)
            self.answer(200, page.encode(), {"Content-Type": content_type})
            return
        data = index.files[name]
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        span = f"bytes {first}-{last}/{len(data)}"
        self.answer(206, data[first : last + 1], {"Content-Range": span})

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        return True

    def log_message(self, *args):
        pass


@pytest.fixture
def index(monkeypatch):
    """Serves torch 9.0.0 and what goes with it. Its CUDA packages agree with the shipped tables."""
    fake = FakeIndex()
    fake.torch("9.0.0")
    fake.companion("torchvision", "9.1.0", "==9.0.0")
    fake.companion("torchaudio", "9.2.0", "==9.0.0")
    fake.cuda("11.8.89", 11, (1910, 1940), "nvidia_cuda_nvcc_cu11")
    fake.cuda("12.9.86", 14, (1910, 1950), "nvidia_cuda_nvcc_cu12")
    fake.cuda("13.0.88")
    fake.pip_toolkit("13.0.88")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.index = fake
    fake.url = f"http://127.0.0.1:{server.server_port}/simple"
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield fake
    server.shutdown()
    server.server_close()


@pytest.fixture
def kb_command():
    """`check` asks the loopback index alone, unless the test names other sources."""

    def run(*args):
        own = ["--sources", "pypi"] * (args[0] == "check" and "--sources" not in args)
        return CliRunner().invoke(app, [*map(str, args), *own], catch_exceptions=False)

    return run
