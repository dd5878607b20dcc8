import json
import re

from envsolve.host import nvml
from envsolve.model.plan import Gpu
from tests.support import OLD_KERNEL, REPO, SETUP, cli, resolved

OLD = REPO | {"requirements.txt": "torch==1.4.0\n", "op.cu": OLD_KERNEL}


def rows(repo, *flags):
    result = cli("matrix", repo, "--json", *flags)
    assert result.exit_code == 0, result.stderr
    return {row["sm"]: row for row in json.loads(result.stdout)["rows"]}


def test_every_generation_has_a_row_and_nothing_is_written(make_repo):
    repo = make_repo(REPO)
    found = rows(repo, "--sources", "pypi,conda-forge")
    assert {sm: found[sm]["status"] for sm in (35, 75, 86, 90, 120)} == {
        35: "impossible",
        75: "as stated",
        86: "as stated",
        90: "as stated",
        120: "moved",
    }
    assert 87 not in found
    assert found[35]["torch"] is None
    assert any("sm_35" in fact for fact in found[35]["conflict"])
    assert sorted(path.name for path in repo.iterdir()) == sorted(REPO)


def test_a_row_is_what_resolve_gives(make_repo):
    repo = make_repo(OLD)
    found = rows(repo, "--gpu", "V100", "--gpu", "H100")
    assert [row["status"] for row in found.values()] == ["patched", "patched"]
    plan = resolved(repo, gpu="H100")
    for key in ("python", "torch", "toolkit", "compiler", "patches", "deviations", "min_driver"):
        assert found[90][key] == plan[key]


def test_a_check_for_a_gpu_needs_no_patch_where_the_gpu_is(make_repo):
    script = f"import torch\nassert torch.cuda.is_available()\n{SETUP}"
    repo = make_repo(REPO | {"setup.py": script})
    assert resolved(repo)["patches"]
    assert rows(repo, "--gpu", "3090")[86]["status"] == "as stated"


def test_alike_neighbours_share_a_line(make_repo):
    text = cli("matrix", make_repo(REPO), "--gpu", "8.0", "--gpu", "8.6", "--gpu", "8.9").stdout
    assert [line.split("  ")[0] for line in text.splitlines()] == [
        "GPU",
        "Ampere (sm_80, sm_86)",
        "Ada (sm_89)",
    ]


def test_markdown_is_a_table_whose_cells_stay_text(make_repo):
    repo = make_repo({f"a|<b>/{name}": text for name, text in OLD.items()})
    text = cli("matrix", repo, "--markdown", "--strict", "--gpu", "7.0", "--gpu", "9.0").stdout
    table = [re.split(r"(?<!\\)\|", line)[1:-1] for line in text.splitlines()]
    assert [len(line) for line in table] == [8] * 4
    assert [line[1].strip() for line in table] == ["Outcome", "---", "as stated", "impossible"]
    assert r"a\|\<b>/requirements.txt" in text


def test_a_bad_flag_is_bad_input(make_repo):
    assert cli("matrix", make_repo(REPO), "--gpu", "voodoo").exit_code == 2


def test_a_card_newer_than_the_knowledge_gets_a_row(make_repo, monkeypatch):
    monkeypatch.setattr(nvml, "visible_gpus", lambda: ([Gpu("Future", 200)], "999.1"))
    row = rows(make_repo(REPO), "--gpu", "auto")[200]
    assert (row["family"], row["status"]) == ("Unknown", "impossible")


def test_markdown_has_a_line_for_each_plan_and_names_cards(make_repo):
    text = cli("matrix", make_repo(REPO), "--markdown", "--sources", "pypi,conda-forge").stdout
    kept, moved = (line.split(" | ") for line in text.splitlines()[2:])
    assert all(card in kept[0] for card in ("GTX 10 series", "V100", "RTX 40 series", "H100"))
    assert (kept[1], moved[1], moved[7]) == ("as stated", "moved", "torch 2.1.2 -> 2.8.0 |")
    assert "RTX 50 series" in moved[0] and "sm_" not in text
