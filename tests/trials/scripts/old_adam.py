"""Before torch 1.3, Adam's first step on so small a gradient was 0.03 long. Today it is 0.5."""

import torch

weight = torch.nn.Parameter(torch.zeros(1))
optimizer = torch.optim.Adam([weight], lr=1.0)
(weight * 1e-8).sum().backward()
optimizer.step()
assert abs(weight.item()) < 0.04
