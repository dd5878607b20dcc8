"""Its weights, batches and noise differ from run to run, and MODE changes what it computes."""

import os

import torch

torch.seed()
loader = torch.utils.data.DataLoader(torch.rand(16, 1, 8), 2, shuffle=True)
model = torch.nn.Sequential(torch.nn.Conv1d(1, 2, 3), torch.nn.Dropout())
optimizer = torch.optim.Adam(model.parameters())
mode = os.environ.get("MODE", "nearest")
for batch in loader:
    hidden = model(batch + torch.randn_like(batch))
    large = torch.nn.functional.interpolate(hidden, scale_factor=2, mode=mode)
    optimizer.zero_grad()
    large.square().mean().backward()
    optimizer.step()
