"""Training steps as papers of 2019 wrote them. `python training_steps.py DEVICE` compares each
as the authors' code with the same file, compiled as Python would, and prints the times as JSON."""

import json
import statistics
import sys
import time

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.norms = nn.ModuleList([nn.BatchNorm2d(width), nn.BatchNorm2d(width)])

    def forward(self, x):
        out = F.relu(self.norms[0](self.first(x)))
        out = self.norms[1](self.second(out))
        out += x
        return F.relu(out)


class ResNet(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.blocks = nn.Sequential(nn.Conv2d(3, width, 1), *(Block(width) for _ in range(8)))
        self.head = nn.Linear(width, 10)

    def forward(self, x):
        out = F.avg_pool2d(self.blocks(x), x.size(2))
        return self.head(out.view(out.size(0), -1))


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv, self.norm = nn.Linear(width, 3 * width), nn.LayerNorm(width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        q, k, v = (t.view(*x.shape[:2], 4, -1).transpose(1, 2) for t in self.qkv(x).chunk(3, -1))
        scores = (q @ k.transpose(2, 3) / q.size(-1) ** 0.5).masked_fill(
            x[:, None, None, :, 0] > 9, -1e9
        )
        x = self.norm(x + (scores.softmax(-1) @ v).transpose(1, 2).contiguous().view_as(x))
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(*(Attention(width) for _ in range(4)))
        self.head = nn.Linear(width, 10)

    def forward(self, x):
        return self.head(self.layers(x).mean(1))


def steps(device):
    """Yield the name of each model, and its step."""
    batch = 128 if device == "cuda" else 16
    for name, model, shape in (
        ("ResNet", ResNet(64 if device == "cuda" else 32), (3, 32, 32)),
        (
            "Transformer",
            Transformer(512 if device == "cuda" else 128),
            (64, 512 if device == "cuda" else 128),
        ),
    ):
        model, x = model.to(device), torch.randn(batch, *shape)
        labels, optimizer = torch.randint(10, (batch,)), torch.optim.Adam(model.parameters())

        def step(model=model, x=x, labels=labels, optimizer=optimizer):
            x, labels = x.to(device), labels.to(device)
            optimizer.zero_grad()
            scores = model(x)
            loss = F.cross_entropy(scores, labels)
            loss.backward()
            optimizer.step()
            return loss.item(), (scores.max(1)[1] == labels).float().mean().item()

        yield name, step


def seconds(step):
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


if __name__ == "__main__":
    plain = {"__name__": "plain"}
    with open(__file__) as source:
        exec(compile(source.read(), "<plain>", "exec"), plain)
    found = {}
    for (name, restored), (_, today) in zip(steps(sys.argv[1]), plain["steps"](sys.argv[1])):
        pairs = [(seconds(restored), seconds(today)) for _ in range(int(sys.argv[2]))][10:]
        found[name] = [
            statistics.median(b for _, b in pairs),
            statistics.median(a / b for a, b in pairs),
        ]
    print(json.dumps(found))
