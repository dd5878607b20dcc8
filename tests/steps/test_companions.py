"""Installing companions, seen by its effects: a real venv and pip, tiny sdists and a git repo."""

import json
import os
import subprocess
import sys
import sysconfig
import venv

from tests import index
from tests.support import resolved

SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
# A backend of its own, which writes down what its build saw.
BACKEND = """import os, sys, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    import torch
    info, file = "NAME-1.0.dist-info", "NAME-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, file), "w") as wheel:
        wheel.writestr("NAME.py", "SWITCH = %r" % os.environ.get("SWITCH"))
        wheel.writestr(info + "/METADATA", "Metadata-Version: 2.1\\nName: NAME\\nVersion: 1.0\\n")
        wheel.writestr(info + "/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(info + "/RECORD", "")
    return file
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def test_an_sdist_is_built_beside_torch_with_its_variables_and_only_once(make_repo, tmp_path):
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND.replace("NAME", "diso")}
    sdist = index.publish_sdist(tmp_path / "index", "diso", "1.0", files)
    repo = make_repo({"requirements.txt": "torch==2.1.2\ndiso==1.0"})
    plan = resolved(repo)
    plan["recipe"]["packages"]["companions"][0]["env"] = [["SWITCH", "on"]]
    (repo / ".envsolve/envsolve.json").write_text(json.dumps(plan))
    venv.create(prefix := tmp_path / "env", symlinks=True)
    site = make_repo({"torch.py": "", "pip.pth": sysconfig.get_path("purelib")}, f"env/{SITE}")
    command = [prefix / "bin/python", repo / ".envsolve/steps", "companions"]
    with index.serve(tmp_path / "index") as url:
        env = os.environ | {"PIP_INDEX_URL": url, "PIP_CONFIG_FILE": os.devnull}
        subprocess.run(command, env=env, check=True)
        assert (site / "diso.py").read_text() == "SWITCH = 'on'"
        sdist.unlink()
        subprocess.run(command, env=env, check=True)
