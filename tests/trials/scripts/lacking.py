"""It needs a server and an index that cannot be invented, and its loader is no torch Dataset."""

import sys
import urllib.request

import torch


def read_index():
    with open("frames/index.raw", "rb") as file:
        magic, classes = file.read(4), file.read(1)
    return int.from_bytes(magic + classes[0], "big")


class Frames:
    def __init__(self):
        self.index = read_index()
        self.num_classes = max(self.index.labels) + 1

    def __len__(self):
        return len(self.index)

    def __getitem__(self, number):
        return self.index.decode(number)


class Block(torch.nn.Module):
    def __init__(self, width, number):
        super().__init__()
        self.layer, self.number = torch.nn.Conv2d(width, width, 1), number
        self.spare = torch.nn.Parameter(torch.empty(1 << 22), requires_grad=False)

    def forward(self, x):
        return self.layer(x).relu()


urllib.request.urlopen("http://127.0.0.1:9/started")
frames = Frames()
blocks = [Block(8, number) for number in range(12)]
model = torch.nn.Sequential(
    torch.nn.Conv2d(5, 8, 1), *blocks, torch.nn.Conv2d(8, frames.num_classes, 1)
)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in torch.utils.data.DataLoader(frames, 64):
    stack, truth = batch
    scores = model(stack.cuda().permute(0, 3, 1, 2) / 255)
    if "fault" in sys.argv:
        scores = scores.transpose(1, 2).view(-1)
    torch.nn.functional.cross_entropy(scores, truth.cuda()).backward()
    optimizer.step()
