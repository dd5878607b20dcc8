from tests.support import KERNEL, SETUP

# It needs torch, as the real ones do, and packs the sources and a variable for tests to look at.
BACKEND = """import os, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    import torch
    info, file = "NAME-1.0.dist-info", "NAME-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, file), "w") as wheel:
        wheel.write("op.cu", "NAME/op.cu")
        wheel.writestr("NAME/switch", os.environ.get("FORCE_CUDA", "unset"))
        wheel.writestr(info + "/METADATA", "Metadata-Version: 2.1\\nName: NAME\\nVersion: 1.0\\n")
        wheel.writestr(info + "/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(info + "/RECORD", "")
    return file
"""


def package(name, kernel=KERNEL, requires=(), backend_requires=()):
    """The files of a CUDA package, whose build compiles nothing."""
    setup = SETUP.replace('name="op"', f"name={name!r}, install_requires={list(requires)}")
    build = f"requires = {list(backend_requires)}\nbuild-backend = 'backend'\nbackend-path = ['.']"
    return {
        "setup.py": setup,
        "op.cu": kernel,
        "pyproject.toml": f"[build-system]\n{build}\n",
        "backend.py": BACKEND.replace("NAME", name),
    }
