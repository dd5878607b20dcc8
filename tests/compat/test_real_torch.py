"""Old behaviour in workers, under DDP, TorchScript and torch.compile, with a real torch."""

import json
import os
import subprocess

import pytest

from benchmarks.behaviour.checking import restore
from envsolve.probe.lacking import has_driver

MODEL = """import torch.utils.data
import torch.nn.functional as F
from torch import nn

def results(x, grid, labels, keep):
    ends = F.grid_sample(x, grid).flatten()
    halves = (labels / 2).float() + (-labels // 2).float() + (labels * 1.5).float()
    counted = ((labels > 3) + (labels > 5)).float() + (1 - (labels > 5)).float()
    kept = ends.masked_fill(~keep, 0.0)
    flat = (torch.cat([x, x], 2).transpose(2, 3) > 2).view(-1)[:2].float()
    small = F.interpolate(x, scale_factor=[1.0, 0.6], mode="bilinear").flatten()
    return torch.stack([ends, halves, counted, kept, flat, small, torch.full([2], 1) / 2])

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.act, self.scale = nn.ReLU(), nn.Parameter(torch.ones(1))
    def forward(self, x, grid, labels, keep):
        return results(self.act(x * self.scale), grid, labels, keep)

def inputs():
    x, grid = torch.arange(1.0, 5.0).view(1, 1, 1, 4), torch.tensor([[[[-1.0, 0.0], [1.0, 0.0]]]])
    return x, grid, torch.tensor([7, 5]), torch.tensor([1, 0], dtype=torch.uint8)

class Data(torch.utils.data.Dataset):
    def __init__(self): self.sample = F.grid_sample
    def __len__(self): return 1
    def __getitem__(self, n): return results(*inputs()), self.sample(*inputs()[:2])
"""
# What torch 1.1 gives.
EXPECTED = [[1, 4], [7, 5], [2, 2], [1, 0], [0, 0], [1.5, 3.5], [0.5, 0.5]]
LATER = """import io, json, sys, torch
from model import Data, Model, inputs, results

def saved(scripted):
    file = io.BytesIO()
    torch.jit.save(scripted, file)
    file.seek(0)
    return torch.jit.load(file)

def distributed(rank, store, queue):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    found = torch.nn.parallel.DistributedDataParallel(Model())(*inputs())
    found.sum().backward()
    queue.put(found.tolist())

if __name__ == "__main__":
    found = {"eager": Model()(*inputs()), "traced": torch.jit.trace(Model(), inputs())(*inputs())}
    for name, made in (("function", results), ("module", Model()), ("again", Model())):
        found[f"scripted {name}"] = saved(torch.jit.script(made))(*inputs())
    found["compiled"] = torch.compile(Model(), backend="aot_eager")(*inputs())
    for method in ("fork", "spawn"):
        loader = torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context=method)
        ((batch, sampled),) = loader
        found[method] = torch.cat([sampled.view(1, 2), batch[0, 1:]])
    found = {name: value.tolist() for name, value in found.items()}
    queue = torch.multiprocessing.get_context("spawn").SimpleQueue()
    torch.multiprocessing.spawn(distributed, (sys.argv[1], queue), 2)
    found["distributed"] = queue.get()
    today = lambda x: x / 2
    found["today"] = today(torch.tensor([7])).tolist()
    print(json.dumps(found))
"""


@pytest.fixture
def run(make_repo, tmp_path, torch_python):
    def run_later(files, later, *words):
        repo, site = make_repo(files), tmp_path / "site-packages"
        restore(repo, site)
        (site / "sitecustomize.py").write_text(f"import site; site.addsitedir({str(site)!r})")
        (repo / "later.py").write_text(later)
        env = os.environ | {
            "PYTHONPATH": site,
            "PYTHONWARNINGS": "ignore",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        command = [torch_python, "later.py", *words]
        done = subprocess.run(command, cwd=repo, env=env, capture_output=True, text=True)
        return done.stderr if done.returncode else done.stdout.splitlines()[-1]

    return run_later


def test_it_holds_wherever_the_authors_code_runs(run, tmp_path):
    said = run({"requirements.txt": "torch==1.1.0", "model.py": MODEL}, LATER, tmp_path / "store")
    assert said.startswith("{"), said
    found = json.loads(said)
    assert found.pop("today") == [3.5]
    assert found == dict.fromkeys(found, EXPECTED)


def test_it_compiles_to_one_graph(run):
    code = MODEL.replace("ends.masked_fill(~keep, 0.0)", "ends * (~~keep).float()")
    later = (
        "import torch, model\nwhole = torch.compile(model.Model(), backend='eager', fullgraph=True)"
    )
    later += "\nprint(whole(*model.inputs()).tolist())"
    said = run({"requirements.txt": "torch==1.1.0", "model.py": code}, later)
    assert said.startswith("["), said
    assert json.loads(said) == EXPECTED


INVERT = "import torch\ndef invert(*values): return ~torch.tensor(values, dtype=torch.uint8)\n"


@pytest.mark.parametrize(
    ("requirement", "more"), [("torch", ""), ("torch==1.1.0", "x = torch.bool")]
)
def test_a_mask_of_unknown_age_stops(run, requirement, more):
    files = {"requirements.txt": requirement, "main.py": INVERT + more}
    later = "import main\nassert main.invert(200).item() == 55\nmain.invert(1, 0)"
    assert "cannot tell which this repo was written for" in run(files, later)


def test_what_torchscript_cannot_restore_stops(run):
    code = "import torch\ndef near(a, b):\n    return torch.nn.functional.cosine_similarity(a, b)\n"
    files = {"requirements.txt": "torch==1.7.1", "main.py": code}
    said = run(files, "import main, torch\ntorch.jit.script(main.near)")
    assert "main.py:3: TorchScript cannot give cosine_similarity" in said


ON_GPU = """import numpy, torch
def results():
    lengths, order = torch.tensor([3, 1]).cuda(), torch.tensor([1, 0]).cuda()
    packed = torch.nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2, 1).cuda(), lengths)
    x, labels = torch.zeros(3).cuda(), torch.tensor([0]).cuda()
    x[torch.tensor([1, 0, 2], dtype=torch.uint8).cuda()] = 1
    ignored = torch.nn.CrossEntropyLoss(ignore_index=0)(x[None], labels)
    found = [packed.batch_sizes, torch.arange(5, 7)[order], x, ignored, lengths / 2]
    found = [each.tolist() for each in found] + [float(numpy.mean(list(x[:2])))]
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    shuffled = torch.utils.data.DataLoader(range(3), 3, shuffle=True)
    return found + [sorted(next(iter(shuffled)).tolist()), torch.backends.cudnn.allow_tf32]
"""


@pytest.mark.skipif(not has_driver(), reason="needs a GPU")
def test_what_only_a_gpu_refuses(run):
    later = "import json, main, torch\n"
    later += "print(json.dumps(main.results() if torch.cuda.is_available() else None))"
    said = run({"requirements.txt": "torch==1.4.0", "main.py": ON_GPU}, later)
    if said == "null":
        pytest.skip("needs a GPU")
    assert said == json.dumps(
        [[2, 1, 1], [6, 5], [1.0, 0.0, 1.0], 0.0, [1, 0], 0.5, [0, 1, 2], False]
    )
