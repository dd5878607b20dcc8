from datetime import date, datetime

from envsolve.index.listings import Link, releases_among
from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import Wheels, WheelSpan
from envsolve.kb.tables import read_file
from envsolve.packages.derive import update


class Listing:
    def wheels(self, name):
        files = {
            "a-1.0-cp38-cp38-manylinux1_x86_64.whl": 2020,
            "a-1.1-cp38-cp38-manylinux1_x86_64.whl": 2021,
            "a-1.1-cp39-cp39-musllinux_1_1_x86_64.whl": 2021,
            "a-2.0-cp310-abi3-manylinux2014_x86_64.whl": 2022,
        }
        links = (Link(file, "", upload_time=datetime(year, 1, 1)) for file, year in files.items())
        return releases_among(links, name)


def test_spans_are_derived_and_other_entries_kept(tmp_path):
    path = tmp_path / "wheels.json"
    path.write_text(
        '{"format": 1, "source": "s", "entry": [{"name": "b", "pythons": {"3.8": null}}]}'
    )
    update(path, ["a"], Listing(), Knowledge())
    a, b = read_file(path, Wheels).values()
    assert (a.platforms, b.pythons) == (("linux-64",), {"3.8": None})
    assert a.pythons["3.8"] == WheelSpan("1.0", "1.1", date(2020, 1, 1))
    assert a.pythons["3.12"] == WheelSpan("2.0", "", date(2022, 1, 1))
    assert "3.9" not in a.pythons
