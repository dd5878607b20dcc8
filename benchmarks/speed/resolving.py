"""How long `resolve` and `run` take, in CPU time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.speed.bench import FLAGS, Bench, Command, Figure, in_turns

_PLAN = (*FLAGS, "--offline")
_LAYER = '''
class Layer{n}(torch.nn.Module):
    """One of many."""

    def forward(self, x, scale={n}):
        if x.dim() > 2:  # a batch
            x = einops.rearrange(x, "b c n -> b n c")
        return x * scale
'''
_KINDS = {
    ".py": "import einops\nimport torch\n" + "".join(_LAYER.format(n=n) for n in range(12)),
    ".yaml": "".join(f"rate_{n}: 0.{n}\n" for n in range(30)),
    ".cuh": "".join(f"__device__ int add{n}(int x) {{ return x + {n}; }}\n" for n in range(40)),
    ".md": "# Notes\n\nWhat this model does.\n" * 10,
}
_TINY = {
    "README.md": "Python 3.11\n```\npip install -r requirements.txt\npython train.py\n```\n",
    "requirements.txt": "tqdm\npyyaml\n",
    "train.py": "import tqdm, yaml\n",
}
_MIX = (".py",) * 7 + (".yaml", ".cuh", ".md")


def start(bench: Bench) -> Iterator[Figure]:
    resolve = partial(bench.run, [bench.envsolve, "resolve", bench.paper("small"), *_PLAN])
    ours, theirs = in_turns(21, resolve, partial(bench.run, [bench.conda_lock, "--help"]))
    yield Figure("`resolve --offline`", "s", ours.cpu, "`conda-lock --help`", theirs.cpu, 0.4)
    yield Figure("`resolve`, peak memory", "MB", ours.megabytes, "the limit", 100, 1)


def run(bench: Bench) -> Iterator[Figure]:
    repo = bench.work / "tiny"
    repo.mkdir(exist_ok=True)
    for name, text in _TINY.items():
        (repo / name).write_text(text)
    bench.run([bench.envsolve, "install", repo, *FLAGS, "--no-try"])
    return entering(bench, repo)


def entering(bench: Bench, repo: Path) -> Iterator[Figure]:
    """The plain Python is the environment's own program, in an empty virtual environment."""
    python, empty = repo / ".envsolve/env/bin/python", bench.work / "plain"
    bench.run([python, "-m", "venv", "--clear", "--without-pip", empty])
    starts: list[Command] = [[bench.envsolve, "run", "python"], [python], [empty / "bin/python"]]
    sides = (partial(bench.run, [*start, "-c", "pass"], cwd=repo) for start in starts)
    ours, own, plain = (1000 * usage.cpu for usage in in_turns(31, *sides))
    yield Figure(f"`run python -c pass`, {repo.name}", "ms", ours, "its own Python", own, 3)
    yield Figure(f"That Python, {repo.name}", "ms", own, "a plain one", plain, 1.5)


def scale(bench: Bench) -> Iterator[Figure]:
    repos = (_filled(bench, files) for files in (20_000, 2_000))
    sides = (partial(bench.run, [bench.envsolve, "resolve", repo, *_PLAN]) for repo in repos)
    big, small = in_turns(5, *sides)
    yield Figure("`resolve`, 20,000 files", "s", big.cpu, "2,000 files", small.cpu, 10)


def _filled(bench: Bench, files: int) -> Path:
    """Source and text alone, since a folder of data is passed over."""
    repo = bench.paper(f"files-{files}")
    for n in range(files):
        suffix = _MIX[n % len(_MIX)]
        path = repo / f"part{n // 500}" / f"model{n // 25}" / f"layer{n}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_KINDS[suffix])
    return repo
