"""How long `resolve` takes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.speed.bench import FLAGS, Bench, Figure, in_turns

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
_MIX = (".py",) * 7 + (".yaml", ".cuh", ".md")


def start(bench: Bench) -> Iterator[Figure]:
    resolve = partial(bench.run, [bench.envsolve, "resolve", bench.paper("small"), *_PLAN])
    ours, theirs = in_turns(21, resolve, partial(bench.run, [bench.conda_lock, "--help"]))
    yield Figure(
        "`resolve --offline`", "s", ours.seconds, "`conda-lock --help`", theirs.seconds, 0.4
    )
    yield Figure("`resolve`, peak memory", "MB", ours.megabytes, "the limit", 100, 1)


def scale(bench: Bench) -> Iterator[Figure]:
    repos = (_filled(bench, files) for files in (20_000, 2_000))
    sides = (partial(bench.run, [bench.envsolve, "resolve", repo, *_PLAN]) for repo in repos)
    big, small = in_turns(5, *sides)
    yield Figure("`resolve`, 20,000 files", "s", big.seconds, "2,000 files", small.seconds, 10)


def _filled(bench: Bench, files: int) -> Path:
    """Source and text alone, since a folder of data is passed over."""
    repo = bench.paper(f"files-{files}")
    for n in range(files):
        suffix = _MIX[n % len(_MIX)]
        path = repo / f"part{n // 500}" / f"model{n // 25}" / f"layer{n}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_KINDS[suffix])
    return repo
