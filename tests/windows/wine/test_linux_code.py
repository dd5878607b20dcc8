"""Scripts that run only on Linux as they are, on a real torch for Windows."""

import pytest

pytestmark = pytest.mark.wine

LOADS = """import multiprocessing, os, torch
from torch.utils.data import DataLoader, get_worker_info
os.getppid = lambda: multiprocessing.parent_process().pid  # Wine lacks what Python 3.12 calls
class Numbers:
    def __len__(self): return 4
    def __getitem__(self, n): return {item}, get_worker_info() is not None
def main():
    batches = list(DataLoader(Numbers(), 2, num_workers=1, worker_init_fn={init}))
    print([n for batch in batches for n in batch[0].tolist()], bool(batches[0][1][0]))
{call}
"""
GUARDED = 'if __name__ == "__main__":\n    scale = 1\n    main()'
FILES = {
    "README.md": "```\npython train.py\n```\n",
    "train.py": """import fcntl, os, resource, subprocess, sys
import torch
import torch.distributed as dist

def main():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, most))
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > 10_000
    assert not getattr(subprocess, "fcntl", None)
    with open("lock", "w") as first, open("lock") as second:
        fcntl.flock(first, fcntl.LOCK_EX)
        try:
            fcntl.flock(second, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            print("held", repr(second.read()))
        fcntl.flock(first, fcntl.LOCK_UN)
        fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="28765")
    dist.init_process_group("nccl", rank=0, world_size=1)
    total = torch.ones(1)
    dist.all_reduce(total, group=dist.new_group([0], backend="nccl"))
    double = torch.compile(lambda x: 2 * x) if hasattr(torch, "compile") else total.add
    print(double(total).item())

if __name__ == "__main__":
    main()
""",
    "ready.py": "try:\n    import fcntl\nexcept ImportError:\n    print('its own way')\n",
    "sound.py": LOADS.format(item="n", init=None, call=GUARDED),
    "bare.py": LOADS.format(item="n", init=None, call="main()"),
    "lambda.py": LOADS.format(item="n", init="lambda n: n", call=GUARDED),
    "global.py": LOADS.format(item="n * scale", init=None, call=GUARDED),
}


@pytest.fixture(
    scope="module", params=[("1.11.0+cu113", "3.8"), ("2.7.1+cu126", "3.12")], ids=lambda p: p[0]
)
def paper(new_paper, request):
    torch, python = request.param
    paper = new_paper(f"python {python}", FILES | {"requirements.txt": "torch\nnumpy\n"})
    paper.installed = paper.install("--torch", torch, "--python", python, "--json")
    return paper


def test_nccl_locks_limits_and_compile(paper):
    assert '"ready": true' in paper.installed.out
    said = paper.installed.err
    assert said.index("gloo will take its place") < said.index("Making the environment")
    done = paper.envsolve("run", "python", "train.py")
    assert [line for line in done.out.splitlines() if "[Gloo]" not in line] == ["held ''", "2.0"]


def test_code_that_is_ready_for_windows_takes_its_own_way(paper):
    assert paper.envsolve("run", "python", "ready.py").out == "its own way\n"


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("sound", ""),
        ("bare", "would need an `if"),
        ("lambda", "lambda"),
        ("global", "defines scale"),
    ],
)
def test_loaders_keep_their_workers_where_they_can(paper, script, why):
    done = paper.envsolve("run", "python", f"{script}.py")
    assert done.out == f"[0, 1, 2, 3] {not why}\n"
    assert why in done.err and ("without workers" in done.err) == bool(why)
