"""A Windows machine under Wine 10, with envsolve, PowerShell 7 and stand-ins for Visual Studio.

It is made once, from Debian, conda-forge and PyPI, and nothing is installed outside its folder.
"""

import asyncio
import contextlib
import json
import os
import pty
import shutil
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import rattler

from tests import debian, index
from tests.windows.wine import sources

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[2]
# Debian 12's own Wine 8 starts neither uv.exe nor micromamba.exe.
PACKAGES = ("wine64", "libwine", "libc6", "libunwind8", "libz-mingw-w64", "patchelf")
PORT = 28764  # always the same, as the caches of uv and conda go by it
VS_16_9, VS_2019, VS_2022 = "14.28.29910", "14.29.30133", "14.38.33130"
STUDIOS = {"2019 old": VS_16_9, "2019": VS_2019, "2022": VS_2022}
VCVARS = r"""@echo off
set "VSINSTALLDIR={studio}\"
set "VCToolsVersion={toolset}"
set "VSCMD_ARG_TGT_ARCH=x64"
set "PATH={studio}\VC\Tools\MSVC\{toolset}\bin\Hostx64\x64;%PATH%"
set "INCLUDE=C:\Windows Kits\ucrt"
"""
_PASSED_ON = ("HOME", "PATH", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "HTTPS_PROXY", "NO_PROXY")


class Machine:
    def __init__(self, root):
        self.root, self.c = root, root / "prefix/drive_c"
        self._programs = root / "debian/usr/lib/wine"
        certificates = self.path(ssl.get_default_verify_paths().cafile)
        self.env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(root / "prefix"),
            "WINEDEBUG": "-all",
            "WINEPATH": r"C:\envsolve\Scripts;C:\tools\powershell",
            # Without these two Wine would download Mono and Gecko. torch needs the real C runtime.
            "WINEDLLOVERRIDES": r"mscoree=;mshtml=;C:\tools\powershell\mscoree=n;ucrtbase=n,b",
            "KMP_AFFINITY": "disabled",
            "POWERSHELL_TELEMETRY_OPTOUT": "1",
            "POWERSHELL_UPDATECHECK": "Off",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_PYTHON_DOWNLOADS": "never",
            "SSL_CERT_FILE": certificates,
            "PIP_CERT": certificates,
            "STUDIOS": self.studios("2019", "2022"),
        }

    def path(self, path):
        """Return a path as Windows names it."""
        path = Path(path)
        drive, top = ("C:/", self.c) if path.is_relative_to(self.c) else ("Z:/", "/")
        return str(PureWindowsPath(drive, path.relative_to(top)))

    def here(self, path):
        """Return a path on C: as Linux names it."""
        return self.c.joinpath(*PureWindowsPath(path).parts[1:])

    def studios(self, *names):
        return ";".join(rf"C:\Visual Studio\{name}" for name in names)

    @contextlib.contextmanager
    def started(self, *words, cwd=None, **env):
        """Start a program on a console, without which PowerShell does nothing under Wine."""
        keyboard, console = pty.openpty()
        threading.Thread(target=_drain, args=(keyboard,), daemon=True).start()
        shutil.rmtree(self.c / "calls", ignore_errors=True)
        (self.c / "calls").mkdir()
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            process = subprocess.Popen(
                ["setsid", "--ctty", "--wait", self._programs / "wine64", *words],
                cwd=cwd or self.c,
                env=self.env | env,
                stdin=console,
                stdout=out,
                stderr=err,
            )
            done = SimpleNamespace(type=lambda keys: os.write(keyboard, keys), process=process)
            try:
                yield done
                done.code = process.wait(timeout=900)
            finally:
                process.kill()
                os.close(console)
            done.out, done.err = map(_text, (out, err))

    def run(self, *words, **more):
        with self.started(*words, **more) as done:
            pass
        return done

    def ok(self, *words, **more):
        done = self.run(*words, **more)
        assert done.code == 0, done.out + done.err
        return done

    def calls(self, name):
        """Return the calls of a stand-in during the last command."""
        calls = (json.loads(file.read_text() or "{}") for file in sorted(self.c.glob("calls/*")))
        return [SimpleNamespace(**c) for c in calls if c.get("program", "").endswith(f"{name}.exe")]

    def use_sources(self, url):
        """Lead conda's channels and PyTorch's index to the folder `sources`, served at `url`."""
        overlay = self.c / "knowledge"
        overlay.mkdir(exist_ok=True)
        entry = {"id": "torch-index", "value": f"{url}/whl", "why": "a test", "source": "a test"}
        (overlay / "defaults.json").write_text(json.dumps({"format": 1, "entry": [entry]}))
        self.env |= dict.fromkeys(("CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS"), url)
        self.env["ENVSOLVE_KNOWLEDGE"] = self.path(overlay)

    @contextlib.contextmanager
    def running(self):
        """Keep Wine's server up between commands. Afterwards, end every program of this machine."""
        server = self._programs / "wineserver"
        subprocess.run([server, "--persistent"], env=self.env, check=False)
        try:
            with index.serve(self.root / "sources", PORT) as url:
                self.use_sources(url)
                yield self
        finally:
            subprocess.run([server, "--kill"], env=self.env, check=False)

    def make(self):
        """Do each step that has not been done."""
        for step in (self._wine, self._tools, self._stand_ins, self._sources, self._envsolve):
            mark = self.root / f"done{step.__name__}"
            if not mark.exists():
                step()
                mark.touch()
        shutil.copy(HERE / "stand_ins.py", self.c)
        for link in self.c.glob("envsolve/Lib/site-packages/*envsolve.pth"):
            link.write_text(self.path(CHECKOUT))  # another checkout may have made the machine

    def _wine(self):
        top = self.root / "debian"
        shutil.rmtree(self.root, ignore_errors=True)
        self.c.mkdir(parents=True)
        debian.unpack("trixie main", PACKAGES, top)
        libraries = top / "usr/lib/x86_64-linux-gnu"
        loader = libraries / "ld-linux-x86-64.so.2"
        patchelf = [loader, "--library-path", libraries, top / "usr/bin/patchelf"]
        for program in ("wine64", "wineserver64"):
            words = ["--set-interpreter", loader, "--force-rpath", "--set-rpath", libraries]
            subprocess.run([*patchelf, *words, self._programs / program], check=True)
        # The rest is what Debian's packages do as they are installed, or expect in /usr.
        (self._programs / "wineserver64").replace(self._programs / "wineserver")
        (top / "usr/share/wine/wine").symlink_to(".")
        zlib = bytearray((top / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes())
        zlib[64:81] = b"Wine builtin DLL\0"
        (libraries / "wine/x86_64-windows/zlib1.dll").write_bytes(zlib)
        shutil.rmtree(self.root / "prefix")
        subprocess.run([self._programs / "wine64", "wineboot", "-i"], env=self.env, check=True)

    def _tools(self):
        records = sources.from_conda_forge("python=3.11", "powershell", "micromamba", "m2w64-gcc")
        with tempfile.TemporaryDirectory() as cache:
            windows = rattler.Platform("win-64")
            asyncio.run(
                rattler.install(
                    records, self.c / "tools", cache, platform=windows, show_progress=False
                )
            )
        powershell = self.c / "tools/powershell"
        shutil.copy(powershell / "pwsh.exe", powershell / "powershell.exe")
        # Wine loads this for any .NET library, though PowerShell brings its own runtime.
        (self.c / "mscoree.c").write_text("__declspec(dllexport) int _CorDllMain() { return 1; }")
        self._gcc("-shared", "mscoree.c", "-o", self.path(powershell / "mscoree.dll"))

    def _gcc(self, *words):
        self.ok("gcc", "-std=c99", *words, WINEPATH=r"C:\tools\Library\mingw-w64\bin")

    def _stand_ins(self):
        self._gcc(self.path(HERE / "launcher.c"), "-o", "launcher.exe")
        launcher = (self.c / "launcher.exe").read_bytes()
        files = {
            "Program Files (x86)/Microsoft Visual Studio/Installer/vswhere.exe": launcher,
            "Windows Kits/ucrt/corecrt.h": b"",
        }
        for name, toolset in STUDIOS.items():
            folder = f"Visual Studio/{name}/VC"
            script = VCVARS.format(studio=self.studios(name), toolset=toolset).encode()
            files[f"{folder}/Auxiliary/Build/vcvarsall.bat"] = script
            for program in ("cl.exe", "link.exe"):
                files[f"{folder}/Tools/MSVC/{toolset}/bin/Hostx64/x64/{program}"] = launcher
        nvcc = sources.wheel_of("nvidia-cuda-nvcc==13.0.88")
        for name in ("nvcc.exe", "nvcc.profile"):
            files[f"nvcc/bin/{name}"] = nvcc.read(f"nvidia/cu13/bin/{name}")
        for name, data in files.items():
            (self.c / name).parent.mkdir(parents=True, exist_ok=True)
            (self.c / name).write_bytes(data)

    def _sources(self):
        sources.make(self.root / "sources", (self.c / "launcher.exe").read_bytes())

    def _envsolve(self):
        self.ok(r"C:\tools\python.exe", "-m", "venv", "--clear", r"C:\envsolve")
        self.ok(
            r"C:\envsolve\Scripts\python.exe", "-m", "pip", "install", "-e", self.path(CHECKOUT)
        )


def _drain(keyboard):
    with contextlib.suppress(OSError):
        while os.read(keyboard, 4096):
            pass
    os.close(keyboard)


def _text(file):
    file.seek(0)
    return file.read().decode(errors="replace").replace("\r\n", "\n")
