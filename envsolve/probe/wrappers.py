"""Stands between a Makefile and the tools that it names, to use the plan's.

    python wrappers.py SETTINGS sh|nvcc|gcc|g++ ARGUMENTS...

As make's shell it sees each recipe with its variables expanded, so no Makefile has to be patched.
"""

import json
import os
import re
import subprocess
import sys
from typing import Any, Dict, List

# In NVIDIA's place, or in one of the authors' own that is surely a toolkit.
TOOLKIT = re.compile(
    r"(?:(?<=-[IL])|(?<![\w./-]))(?:(?P<usual>/usr/local|/opt)/cuda[\d.-]*"
    r"|(?<![)}])~?(?:/[\w.-]+){0,12}/cuda(?:[-_/]?\d[\d.]*|(?=/bin/nvcc|/lib64)))(?![\w-])"
)
_PROGRAM = re.compile(
    r"(?<![\w./+-])(?:/usr(?:/local)?/bin/(gcc|g\+\+|python)[\d.-]*"
    r"|(gcc|g\+\+)-\d[\d.]*|(python)(?:2|\d\.\d+))(?![\w./+-])"
)
_BY_PATH = re.compile(
    r"(?<![\w./+)}-])(?!/usr/local/cuda|/opt/cuda)~?(?:/[\w.-]+){0,12}"
    r"/bin/(nvcc|gcc|g\+\+|python)[\d.-]*(?=\s)"
)
_BUILT_FOR = re.compile(r"\b(lib|temp)\.linux-\w+-(\d\.\d+|cpython-\d+)")
_FORBIDDEN = re.compile(r"(?:^|[;&|(`])\s*(sudo|wget|curl|gdown|apt|apt-get)\s")
_REPLACED = re.compile(
    r"-(gencode|arch|code|ccbin)|--(generate-code|gpu-architecture|gpu-code|compiler-bindir)"
)
_STANDARD = re.compile(r"(--?std=(?:c|gnu)\+\+)(0x|1[14y]|17|1z)")
_ABI = "-D_GLIBCXX_USE_CXX11_ABI="


def recipe(text: str, toolkit: str, nvcc: str) -> str:
    """A shell command with the authors' paths and program names changed to the environment's."""
    text = text.replace(nvcc or "nvcc", "nvcc")
    text = _BY_PATH.sub(lambda m: m[1] if _is_absent(m[0]) else m[0], text)
    if nvcc:
        text = TOOLKIT.sub(lambda m: toolkit if m["usual"] or _is_absent(m[0]) else m[0], text)
    text = _BUILT_FOR.sub(r"\1.linux-*{}*{}".format(*sys.version_info), text)
    return _PROGRAM.sub(r"\1\2\3", text)


def _is_absent(path: str) -> bool:
    return not os.path.exists(os.path.expanduser(path))


def nvcc_words(words: List[str], archs: List[str], host: str) -> List[str]:
    kept, rest = [], iter(words)
    for word in rest:
        if _REPLACED.fullmatch(word):
            next(rest, "")
        elif not _REPLACED.fullmatch(word.partition("=")[0]):
            kept.append(word)
    sms = [re.sub(r"\.|\+PTX", "", arch) for arch in archs]
    targets = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in sms]
    virtual = [sm for sm, arch in zip(sms, archs) if arch.endswith("+PTX")]
    targets += [f"-gencode=arch=compute_{sm},code=compute_{sm}" for sm in virtual]
    if {"-ptx", "--ptx", "-cubin", "--cubin", "-M", "-E"} & set(kept):  # these take only one
        targets = [f"-arch=sm_{sms[0]}"]
    return kept + targets + (["-ccbin", host] if host else [])


def compiler_command(program: str, words: List[str], settings: Dict[str, Any]) -> List[str]:
    """The standard is raised for torch's headers and for the toolkit's."""
    with_torch = any(re.search(r"\btorch/(lib/)?include", word) for word in words)
    least = settings["standard"] if with_torch else min(settings["standard"], 17)
    command = []
    for word in words:
        standard = _STANDARD.fullmatch(word)
        if standard and (with_torch or program == "nvcc"):
            word = standard[1] + str(max(least, 17 if standard[2] in ("17", "1z") else 14))
        command.append(_ABI + _torch_abi() if word.startswith(_ABI) else word)
    if program == "nvcc":
        command = nvcc_words(command, settings["archs"], "" if os.name == "nt" else settings["g++"])
    return [settings[program], *command]


def _torch_abi() -> str:
    question = "import torch; print(int(torch.compiled_with_cxx11_abi()))"
    return subprocess.check_output([sys.executable, "-I", "-c", question]).decode().split()[-1]


def main(settings: Dict[str, Any], program: str, words: List[str]) -> None:
    if program == "g++" and any(os.path.abspath(word) in settings["plain_c"] for word in words):
        # torch's ninja build gives every file to the C++ compiler. Before ninja, C was C.
        command = [settings["gcc"], *(word for word in words if not word.startswith("-std=c++"))]
    elif program != "sh":
        command = compiler_command(program, words, settings)
    else:
        forbidden = _FORBIDDEN.search(words[-1])
        if forbidden:
            sys.exit(f"error: setup does not run {forbidden[1]}. Run this yourself: {words[-1]}")
        command = ["bash", *words[:-1], recipe(words[-1], settings["toolkit"], settings["usual"])]
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2], sys.argv[3:])
