"""Plays vswhere, cmd with vcvarsall, conda or python, by the name that it is run under.

Each call is added to $CALLS. A call whose words contain $FAIL fails.
"""

import json
import os
import re
import sys
from pathlib import Path

NAME, WORDS, ENV = Path(sys.argv[0]).stem, sys.argv[1:], os.environ


def install_python(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.symlink_to(Path(sys.argv[0]).resolve())


def vswhere():
    """The Build Tools, previews and those that await a restart are listed only when asked for."""
    studios = sorted(Path(ENV["STUDIOS"]).glob("*"))
    if "-products *" not in " ".join(WORDS):
        studios = [studio for studio in studios if "BuildTools" not in studio.name]
    if "-prerelease" not in WORDS:
        studios = [studio for studio in studios if "Preview" not in studio.name]
    if "-all" not in WORDS:
        studios = [studio for studio in studios if "Restart" not in studio.name]
    found = [{"installationPath": str(studio)} for studio in studios]
    text = json.dumps(found, ensure_ascii=False, indent=2)
    sys.stdout.buffer.write(text.encode("utf-8" if "-utf8" in WORDS else "cp1252", "replace"))


def cmd():
    """Like vcvarsall, it keeps to a Visual Studio that is entered, and exits 0 after an error."""
    studio = Path(ENV.get("VSINSTALLDIR") or Path(ENV["ENVSOLVE_VCVARS"]).parents[3])
    version = re.search(r"x64 -vcvars_ver=(\S+)", " ".join(WORDS))[1]
    tools, sdk = studio / "VC/Tools/MSVC" / version, ENV["SDK"]
    lines = ["** Visual Studio Developer Command Prompt"]
    variables = dict(ENV, VSINSTALLDIR=f"{studio}/", VSCMD_ARG_TGT_ARCH="x64")
    if tools.is_dir() and not ENV.get("DAMAGED"):
        lists = {
            "PATH": [f"{tools}/bin/Hostx64/x64", f"{studio}/Common7/IDE"],
            "INCLUDE": [f"{tools}/include", sdk],
            "LIB": [f"{tools}/lib/x64"],
        }
        variables["VCToolsVersion"] = version
        for name, folders in lists.items():
            variables[name] = os.pathsep.join([*folders, ENV.get(name, "")])
    else:
        lines.append(f"[ERROR:vcvars.bat] Version '{version}' is not valid")
    lines += [f"{name}={value}" for name, value in variables.items()]
    sys.stdout.buffer.write("\r\n".join(lines).encode("utf-16-le" if "/u" in WORDS else "cp437"))


def conda():
    prefix = Path(WORDS[WORDS.index("--prefix") + 1])
    install_python(prefix / "python.exe")
    if any(word.startswith("nvidia/") for word in WORDS):
        (prefix / "bin").mkdir(exist_ok=True)
        (prefix / "bin/nvcc.exe").touch()
    print("a warning, which is no failure", file=sys.stderr)


def python():
    if "venv" in WORDS:
        install_python(Path(WORDS[-1], "Scripts/python.exe"))
        Path(WORDS[-1], "pyvenv.cfg").write_text(f"home = {Path(sys.argv[0]).parent}\r\n")
    elif "-c" in WORDS:
        os.execv(sys.executable, [sys.executable, *WORDS])


with open(ENV["CALLS"], "a") as calls:
    print(json.dumps({"name": NAME, "words": WORDS, "env": dict(ENV)}), file=calls)
{"vswhere": vswhere, "cmd": cmd, "conda": conda, "python": python}[NAME]()
if ENV.get("FAIL") and ENV["FAIL"] in " ".join([NAME, *WORDS]):
    sys.exit(f"{NAME} was told to fail")
