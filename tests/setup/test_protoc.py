"""Running protoc as a build. grpcio-tools is a stand-in, which joins the files that it reads."""

import pytest

from envsolve import scan
from envsolve.probe.staleness import stale_builds
from envsolve.setup.artefacts import Artefacts
from tests.setup.test_building import SITE, Built, command

PROTOC = """import sys
assert sys.argv[1:] == ["--proto_path=p", "--python_out=gen", "./p/a.proto"]
open("gen/a_pb2.py", "w").write("#" + open("p/a.proto").read() + open("p/b.proto").read())
"""


@pytest.mark.parametrize("traced", ["1", "0"])
def test_its_modules_are_made_go_stale_and_are_removed(tmp_path, make_repo, traced):
    built = Built(tmp_path, make_repo)
    built.env["ENVSOLVE_TRACE"] = traced
    make_repo({"grpc_tools/protoc.py": PROTOC}, f"env/{SITE}")
    line = command("generate", "p/a.proto", "protoc", "-Ip", "--python_out=gen", "a.proto")
    built({"p/a.proto": 'import "b.proto";\n', "p/b.proto": "value = 1"}, line)
    assert built.value("gen.a_pb2") == 1
    assert not stale_builds(built.state, built.repo / ".envsolve")

    make_repo({"p/b.proto": "value = 22", "train.py": "import gen.a_pb2"})
    assert "b.proto has changed" in built.step().stderr
    assert built.python("-B", "-c", "from gen.a_pb2 import *; print(value)").stdout == "22\n"
    assert scan(built.repo).reach.files == ("train.py",)

    Artefacts(built.repo).withdraw(bool)
    assert not (built.repo / "gen/a_pb2.py").exists()
