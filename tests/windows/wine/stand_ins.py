"""Plays vswhere, cl, link and nvcc under Wine, and notes each call in C:\\calls.

cl and link hand plain C to MinGW's gcc, and answer gcc's flags as Microsoft's do. They cannot
compile torch's C++. nvcc names the planned release, and leaves all else to NVIDIA's own nvcc.exe.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path


def expanded(word):
    """nvcc gives cl its words in a file."""
    if not word.startswith("@"):
        return [word]
    text = Path(word[1:]).read_text("mbcs")
    return [found.replace('"', "") for found in re.findall(r'(?:"[^"]*"|\S)+', text)]


PROGRAM = Path(sys.argv[1])
WORDS = [inner for word in sys.argv[2:] for inner in expanded(word)]
MINGW = r"C:\tools\Library\mingw-w64\bin"
ONLY_C = "this stand-in for cl compiles only C"


def gcc(*words):
    path = {**os.environ, "PATH": MINGW}
    sys.exit(subprocess.call([rf"{MINGW}\gcc.exe", *words], env=path))


def options(name):
    return [word[len(name) + 1 :] for word in WORDS if word.startswith((f"/{name}", f"-{name}"))]


def folders(variable):
    return list(filter(None, os.environ.get(variable, "").split(";")))


def vswhere():
    print(json.dumps([{"installationPath": path} for path in folders("STUDIOS")]))


def cl():
    version = "19" + PROGRAM.parents[3].name[2:]
    if not options("nologo"):
        print(f"Microsoft (R) C/C++ Optimizing Compiler Version {version} for x64", file=sys.stderr)
    for level in options("W"):
        if not re.fullmatch(r"[0-4]|all|X-?|L|v:.*", level):
            sys.exit(f"cl : Command line error D8021 : invalid numeric argument '/W{level}'")
    if not WORDS:
        return
    if "-E" in WORDS and "tmpxft" in WORDS[-1]:  # nvcc asks which compiler this is
        number = version[:5].replace(".", "")
        gcc("-E", "-undef", "-xc", f"-D_MSC_VER={number}", "-D_WIN64", "-D_M_X64", WORDS[-1])
    if not options("Tc"):
        sys.exit(f"cl : error : {ONLY_C}")
    while os.path.exists(os.environ.get("HOLD_CL", "")):
        time.sleep(0.1)
    words = [f"-I{folder}" for folder in options("I") + folders("INCLUDE")]
    words += [f"-D{macro}" for macro in (*options("D"), "MS_WIN64")]
    gcc("-std=c11", "-c", *options("Tc"), *words, "-o", *options("Fo"))


def link():
    searched = [*options("LIBPATH:"), *folders("LIB")]
    for name in (word for word in WORDS if re.fullmatch(r"[\w.+]+\.lib", word)):
        if not any(Path(folder, name).exists() for folder in searched):
            sys.exit(f"LINK : fatal error LNK1181: cannot open input file '{name}'")
    python = next(dll for folder in searched for dll in Path(folder).parent.glob("python3?*.dll"))
    gcc(
        "-shared",
        *(word for word in WORDS if word.endswith(".obj")),
        python,
        "-o",
        *options("OUT:"),
    )


def nvcc():
    if WORDS in (["--version"], ["-V"]):
        release = PROGRAM.with_name("release.txt").read_text()
        print(f"Cuda compilation tools, release {release}, V{release}.0")
        return
    done = subprocess.run([r"C:\nvcc\bin\nvcc.exe", *WORDS], stdout=-1, stderr=subprocess.STDOUT)
    if "kernel.cu" in WORDS and ONLY_C.encode() in done.stdout:  # envsolve's test of the toolchain
        return
    sys.stdout.buffer.write(done.stdout)
    sys.exit(done.returncode)


if __name__ == "__main__":
    call = {"program": str(PROGRAM), "words": WORDS, "env": dict(os.environ)}
    Path(rf"C:\calls\{time.time_ns()}-{os.getpid()}.json").write_text(json.dumps(call))
    {"vswhere": vswhere, "cl": cl, "link": link, "nvcc": nvcc}[PROGRAM.stem]()
