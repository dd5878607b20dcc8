import os

import torch

torch.distributed.init_process_group("nccl")
rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank)
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4)).to(rank)
model = torch.nn.SyncBatchNorm.convert_sync_batchnorm(model)
model = torch.nn.parallel.DistributedDataParallel(model, device_ids=[rank])
optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.cuda.amp.GradScaler()
while True:
    with torch.cuda.amp.autocast():
        loss = model(torch.randn(8, 4, device=rank)).square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
