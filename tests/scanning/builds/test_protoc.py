"""From a README's protoc line to the build of a plan."""

import pytest

from envsolve import scan
from envsolve.solver.installs import installs_of

TOOL = "python -m grpc_tools.protoc"
PROTOS = {"protos/a-b.proto": 'import "deep/c.proto";', "protos/deep/c.proto": ""}


@pytest.fixture
def read(make_repo):
    def run(command, files=(), heading="Install"):
        readme = f"# P\n## {heading}\n```sh\n{command}\n```\n## Train\n```\npython train.py\n```\n"
        files = {"README.md": readme, "train.py": "import torch"} | PROTOS | dict(files)
        project = scan(make_repo(files))
        return project, installs_of(project, "linux-64")

    return run


@pytest.mark.parametrize(
    ("command", "outputs"),
    [
        (
            f"{TOOL} -Iprotos --python_out=. --grpc_python_out=rpc protos/a-b.proto",
            ("a_b_pb2.py", "rpc/a_b_pb2_grpc.py"),
        ),
        (f"{TOOL} -I ./protos --python_out gen a-b.proto", ("gen/a_b_pb2.py",)),
        ("protoc -I=$PWD/protos --pyi_out=$PWD protos/*.proto", ("a_b_pb2.pyi",)),
        ("cd protos && protoc --python_out=.. a-b.proto", ("a_b_pb2.py",)),
        ("sh gen.sh", ("protos/a_b_pb2.py",)),
        ("make proto", ("protos/a_b_pb2.py",)),
    ],
)
def test_what_a_command_reads_and_writes(read, command, outputs):
    line = "protoc -I. -Iprotos --python_out=. protos/a-b.proto"
    project, (build,) = read(command, {"gen.sh": line, "Makefile": f"proto:\n\t{line}\n"})
    assert (build.kind, build.sources, build.outputs) == ("protoc", tuple(PROTOS), outputs)
    assert [r.name for r in project.builds.requirements] == ["grpcio-tools"]


@pytest.mark.parametrize(
    "words",
    [
        "--cpp_out=. protos/a-b.proto",
        "--plugin=./mine --python_out=. protos/a-b.proto",
        "--python_out=.. protos/a-b.proto",
        "--python_out=$OUT protos/a-b.proto",
        "--python_out=. absent.proto",
        "-Iprotos/deep --python_out=. protos/a-b.proto",
    ],
)
def test_any_other_line_is_left_to_the_user(read, words):
    project, builds = read(f"protoc {words}")
    assert not builds and [c.kind for c in project.needs.commands] == ["other", "run"]


@pytest.mark.parametrize(
    ("out", "statement"),
    [(".", "import a_b_pb2"), ("gen", "from gen import a_b_pb2"), ("net", "import net.a_b_pb2")],
)
def test_a_line_outside_the_install_section_runs_if_an_entry_needs_it(read, out, statement):
    line, files = f"{TOOL} -Iprotos --python_out={out} a-b.proto", {"net/__init__.py": ""}
    project, builds = read(line, files | {"train.py": statement}, "The protocol")
    assert len(builds) == 1 and not project.needs.unknown_imports
    shipped = {"train.py": statement, f"{out}/a_b_pb2.py": ""}
    assert not read(line, files | shipped, "The protocol")[1]
