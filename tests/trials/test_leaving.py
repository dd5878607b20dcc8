"""The guards around a repo's statements change nothing until one fails."""

SCRIPT = """
import sys, torch

scale = 2


def doubled(values):
    values = [scale for scale in values]
    return [value * scale for value in values]


async def nothing():
    yield
    return


assert torch.ones(1).cuda().is_cuda, "this needs a GPU"
{}
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(2):
    model(torch.tensor(doubled([1.0, 2.0]))).sum().backward()
    optimizer.step()
"""


def test_a_check_that_is_left_out_is_no_pass(repo, tmp_path):
    nested = "".join(f"{' ' * depth}for _ in 'a':\n" for depth in range(12)) + " " * 12 + "x = 1"
    (tmp_path / "checks.py").write_text(SCRIPT.format(nested))
    trial = repo.tried("python", str(tmp_path / "checks.py"))
    assert (trial["outcome"], trial["reached"]) == ("inconclusive", "end")
    assert trial["detail"].startswith("a statement was left out, which wants a GPU")


NORMALISING = """
import torch


class Block(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.eye(width))

    def forward(self, x):
        with torch.no_grad():
            self.weight.div_(self.weight.norm(dim=1, keepdim=True))
        return x @ self.weight


blocks = torch.nn.ModuleList(Block(2048) for _ in range(3))
optimizer = torch.optim.SGD(blocks.parameters(), 0.1)
for _ in range(2):
    x = torch.ones(1, 2048)
    for block in blocks:
        x = x + block(x)
    x.mean().backward()
    optimizer.step()
"""


def test_a_block_that_cannot_serve_twice_is_no_fault_of_the_repo(repo, tmp_path):
    (tmp_path / "deep.py").write_text(NORMALISING)
    trial = repo.tried("python", str(tmp_path / "deep.py"))
    assert trial["outcome"] == "passed", trial["detail"]
    assert "two blocks for a row of them" not in trial["stand_ins"]
