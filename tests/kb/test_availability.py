"""`kb check` against a loopback index and a channel in a folder."""

import json

import pytest

from envsolve.kb import Knowledge

HEAD = 'format = 1\nsource = "ours"\n[[entry]]\n'


@pytest.fixture
def check(index, kb_command, make_repo, monkeypatch, tmp_path):
    def run(table, *flags, conda=(), overlay=None):
        for subdir in ("linux-64", "noarch"):
            records = {
                f"{name}-{version}-{build}.conda": {
                    "name": name,
                    "version": version,
                    "build": build,
                    "build_number": 0,
                    "depends": [],
                    "subdir": subdir,
                }
                for name, version, build in conda
                if subdir == "linux-64"
            }
            repodata = json.dumps({"info": {"subdir": subdir}, "packages.conda": records})
            make_repo({f"conda-forge/{subdir}/repodata.json": repodata}, "channels")
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", (tmp_path / "channels").as_uri())
        site = HEAD + f'id = "torch-index"\nwhy = "-"\nvalue = "{index.url[:-7]}/whl"\n'
        site_files = {"defaults.toml": site} | (overlay or {})
        monkeypatch.setenv("ENVSOLVE_KNOWLEDGE", str(make_repo(site_files, "site")))
        result = kb_command("check", table, "--index-url", index.url, "--json", *flags)
        return result.exit_code, json.loads(result.stdout)

    return run


def missing(report):
    return {(package["spec"], package["python"]) for package in report["missing"]}


def test_a_toolkit_that_was_never_published_is_found_out(check):
    route = (
        'cuda = "10.2"\norigin = "nvidia"\nplatforms = ["linux-64"]\nchannel = "conda-forge"\n'
        'packages = ["cudatoolkit-dev=10.2"]\n'
    )
    served = [("cudatoolkit-dev", "10.1.243", "0")]
    flags = "toolkits", "--sources", "conda-forge"
    code, report = check(*flags, conda=served, overlay={"toolkits.toml": HEAD + route})
    assert (code, report["found"]) == (1, 1)
    assert ("cudatoolkit-dev=10.2", "") in missing(report)
    assert ("cudatoolkit-dev=10.1", "") not in missing(report)
    assert report["unreached"] == ["conda-forge for linux-aarch64", "conda-forge for win-64"]


def test_a_conda_build_of_torch_must_exist_for_its_python(check):
    served = [("pytorch", "1.11.0", "cuda112py38h1_1"), ("pytorch", "1.11.0", "cpu_py39h1_1")]
    _, report = check("torch_builds", "--sources", "conda-forge", conda=served)
    pythons = {python for spec, python in missing(report) if spec == "pytorch=1.11.0=cuda112*"}
    assert pythons == {"3.7", "3.9"}


def test_pytorchs_index_must_have_the_label_the_platform_and_the_python(check, index):
    files = ("2.1.2+cu121-cp310-cp310-linux_x86_64", "2.1.2+cu121-cp39-cp39-win_amd64")
    page = "".join(f'<a href="torch-{file}.whl"></a>' for file in files).encode()
    index.fault = lambda h: h.answer(200, page) if h.path == "/whl/cu121/torch/" else h.answer(404)
    code, report = check("torch_builds", "--sources", "pytorch")
    lacking = [p for p in report["missing"] if p["spec"] == "torch==2.1.2+cu121"]
    assert (code, report["found"], len(lacking)) == (1, 2, 6)
    assert not {("linux-64", "3.10"), ("win-64", "3.9")} & {
        (package["platform"], package["python"]) for package in lacking
    }


def test_a_pin_that_no_release_meets_fails_and_an_sdist_counts(check, index):
    for file in ("pip-25.0-py3-none-any.whl", "numpy-1.26.4.tar.gz", "setuptools-70.0.tar.gz"):
        index.add(file, {})
    code, report = check("pins")
    assert code == 1 and ("setuptools<70", "") in missing(report)
    assert not {("numpy<2", ""), ("setuptools<80", ""), ("pip<25.3", "")} & missing(report)


def test_a_name_that_the_index_lacks_fails(check, index):
    index.add("pip-25.0-py3-none-any.whl", {})
    assert check("defaults")[0] == 0
    index.fault = lambda handler: "ninja" in handler.path and handler.answer(404)
    code, report = check("defaults")
    assert (code, missing(report)) == (1, {("ninja", "")})


def test_what_was_never_confirmed_fails_only_with_strict(check):
    routes = [route for route in Knowledge().toolkits if route.confirmed and route.channel]
    specs = {spec for route in routes for spec in (*route.packages, *route.libraries)}
    specs |= {part.name for part in Knowledge().toolkit_parts}
    served = [(name, version or "1", "0") for name, _, version in (s.partition("=") for s in specs)]
    flags = "toolkits", "--sources", "conda-forge"
    code, report = check(*flags, conda=served)
    assert code == 0 and ("cudatoolkit-dev=10.1", "") in missing(report)
    assert check(*flags, "--strict", conda=served)[0] == 1


def test_a_source_that_is_down_or_a_partial_mirror_is_named_and_proves_nothing(check, index):
    assert check("pins")[1]["unreached"] == ["PyPI"]
    index.fault = lambda handler: handler.answer(403)
    code, report = check("torch_builds", "--sources", "pytorch")
    assert (code, report["found"], report["missing"]) == (0, 0, [])
    assert any(place.endswith("/whl/cu121") for place in report["unreached"])


def test_a_wrong_table_is_bad_input(check):
    assert check("gpus")[0] == 2
