import base64
import datetime
import os
import threading

import pytest

from envsolve.index import mirror
from envsolve.index.http import Client
from envsolve.index.listings import PackageIndex
from envsolve.index.pip_config import pip_settings
from envsolve.model.errors import EnvsolveError, InputError
from envsolve.packages.wheels import WheelReader

VERSION = r"torch/version\.py"
JSON = {"Content-Type": "Application/vnd.pypi.simple.v1+json"}


def reader(url, cache, **options):
    return WheelReader(PackageIndex(url, Client({}, [url], **options)), cache)


def index_url(given=""):
    return mirror.index_url(pip_settings(), given)


@pytest.fixture
def client(index, tmp_path):
    return reader(index.url, tmp_path / "cache", retries=0)


def read_version(client):
    return client.read(client.wheels("torch")[-1], VERSION).text("version.py")


def test_a_large_wheel_costs_a_few_small_ranges(index, client):
    index.torch("9.1.0", cuda="13.2", size=3_000_000)
    assert "13.2" in read_version(client)
    spans = [span.removeprefix("bytes=").split("-") for _, span in index.log if span]
    assert sum(int(last) - int(first) for first, last in spans) < 200_000


def test_a_wheel_is_read_once_and_a_damaged_cache_is_mended(index, client, tmp_path):
    first = read_version(client)
    index.log.clear()
    assert read_version(client) == first
    assert index.log == [("/simple/torch/", None)]
    (cached,) = (tmp_path / "cache").iterdir()
    cached.write_bytes(cached.read_bytes()[:20])
    assert read_version(client) == first


@pytest.mark.parametrize("html", [False, True])
def test_only_final_unyanked_wheels_are_listed_in_version_order(index, client, html):
    index.html = html
    for version in ("10.0.0", "9.5.0rc1", "9.6.0"):
        index.torch(version)
    index.yanked = {name for name in index.files if "9.6.0" in name}
    index.add("torch-9.7.0.tar.gz", {})
    wheels = client.wheels("torch")
    assert [str(wheel.version) for wheel in wheels] == ["9.0.0", "10.0.0"]
    assert wheels[0].date == (None if html else datetime.date(2031, 1, 1))
    assert "13.0" in read_version(client)


def test_redirects_keep_the_range_and_move_relative_links(index, client):
    index.html = True
    index.fault = lambda h: (
        not h.path.startswith("/moved") and h.answer(302, headers={"Location": f"/moved{h.path}"})
    )
    assert "13.0" in read_version(client)
    assert not any(path.startswith("/files") for path, _ in index.log)
    index.html = False
    index.torch("9.1.0", cuda="13.2")
    assert "13.2" in read_version(client)


def test_a_base_tag_moves_the_links_and_the_login_follows_them_on_that_server(index, tmp_path):
    wheel = next(name for name in index.files if name.startswith("torch-"))
    page = f'<base href="{index.url.removesuffix("simple")}files/"><a href="{wheel}">'
    login = "Basic " + base64.b64encode(b"me:p@ss").decode()

    def serve(handler):
        if handler.headers["Authorization"] != login:
            return handler.answer(401)
        return handler.path == "/simple/torch/" and handler.answer(200, page.encode())

    index.fault = serve
    client = reader(url := index.url.replace("//", "//me:p%40ss@"), tmp_path)
    assert "13.0" in client.read(client.wheels("Torch")[0], VERSION).text("version.py")
    other_name = index.url.replace("127.0.0.1", "localhost")
    with pytest.raises(EnvsolveError, match="401"), Client({}, [url]).get(other_name, {}):
        pass


def test_pips_certificate_file_is_the_one_used(index, kb_command, monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "absent.pem"))
    result = kb_command("check", "--index-url", index.url.replace("http:", "https:"))
    assert (result.exit_code, "absent.pem" in result.stderr) == (1, True)


def on_files(*answer):
    return lambda handler: "/files/" in handler.path and handler.answer(*answer)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda h: h.answer(404), "answered HTTP 404"),
        (lambda h: h.answer(401), "answered HTTP 401"),
        (lambda h: h.answer(503), "too many 503"),
        (lambda h: h.answer(302, b"", {"Location": h.path}), "redirects"),
        (lambda h: h.answer(200, b"<h1>Sign in</h1>"), "lists no wheels"),
        (lambda h: h.answer(200, b"{", JSON), "cannot read"),
        (
            lambda h: h.answer(200, b'<meta name="pypi:repository-version" content="2.0">'),
            "version 2.0",
        ),
        (
            lambda h: h.answer(200, b'{"meta": {"api-version": "2.1"}, "files": []}', JSON),
            "version 2.1",
        ),
        (lambda h: True, "Connection aborted"),
        # The promised body never comes, so reading it would fail in other words.
        (on_files(200, b"", {"Content-Length": 10**9}), "ignored a range request"),
        (on_files(206, b"x", {"Content-Range": "bytes 5-5/9"}), "ignored a range request"),
        (on_files(206, b"", {"Content-Range": "bytes 0-0/9", "Content-Length": 1}), "cannot read"),
    ],
)
def test_a_faulty_server_gives_a_clear_error_without_the_password(index, tmp_path, fault, message):
    index.fault = fault
    client = reader(index.url.replace("//", "//me:secret@"), tmp_path / "cache", retries=0)
    with pytest.raises(EnvsolveError, match=message) as caught:
        read_version(client)
    assert "--index-url" in caught.value.hint
    assert "secret" not in str(caught.value)
    assert not (tmp_path / "cache").exists()


def test_a_file_that_is_not_a_wheel_is_named(index, client):
    index.files = dict.fromkeys(index.files, b"not a zip")
    with pytest.raises(EnvsolveError, match=r"cannot read torch-9\.0\.0"):
        read_version(client)


def test_a_silent_server_times_out(index, tmp_path):
    finished = threading.Event()
    index.fault = lambda handler: finished.wait()
    with pytest.raises(EnvsolveError, match="timed out"):
        reader(index.url, tmp_path, timeout=0.05, retries=0).wheels("torch")
    finished.set()


def test_a_passing_failure_is_retried(index, tmp_path):
    index.fault = lambda handler: len(index.log) == 1 and handler.answer(503)
    assert "13.0" in read_version(reader(index.url, tmp_path))


@pytest.fixture
def pip_config(tmp_path, monkeypatch):
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    return tmp_path / "pip.conf"


def test_the_flag_beats_the_variable_which_beats_pips_file(pip_config, monkeypatch):
    pip_config.write_bytes(b"[global]\r\nindex-url = https://file.test/a%20b\r\n")
    assert index_url() == "https://file.test/a%20b"
    monkeypatch.setenv("PIP_INDEX_URL", "https://variable.test")
    assert index_url() == "https://variable.test"
    assert index_url("https://flag.test") == "https://flag.test"


def test_pip_takes_any_spelling_of_an_option_and_install_over_global(pip_config):
    pip_config.write_text("[global]\nINDEX_URL = https://b.test")
    assert index_url() == "https://b.test"
    pip_config.write_text("[install]\nindex_url=https://c.test\n[global]\nindex-url=https://a.test")
    assert index_url() == "https://c.test"


@pytest.mark.parametrize(
    "text",
    [
        "index-url = 'https://uv.test'",
        "index-url = 'https://a.test'\n[pip]\nindex-url = 'https://uv.test'",
        "[[index]]\nurl = 'https://a.test'\n[[index]]\nurl = 'https://uv.test'\ndefault = true",
    ],
)
def test_uvs_file_and_its_named_index(pip_config, monkeypatch, text):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_CONFIG_FILE", str(file := pip_config.with_name("uv.toml")))
    file.write_text(text)
    assert index_url() == "https://uv.test"
    monkeypatch.setenv("UV_DEFAULT_INDEX", "ours=https://named.test/?a=b")
    assert index_url() == "https://named.test/?a=b"


@pytest.mark.parametrize("content", ["secret", "[global]\nindex-url = file:///secret"])
def test_an_unusable_pip_configuration_is_bad_input(pip_config, content):
    pip_config.write_text(content)
    with pytest.raises(InputError) as caught:
        index_url()
    assert "--index-url" in caught.value.hint
    assert "secret" not in str(caught.value)
