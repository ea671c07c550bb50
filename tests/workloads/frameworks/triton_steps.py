"""20 launches of `increment`, in 4,096 blocks of 256 threads."""

import torch
import triton
from triton import language


@triton.jit
def increment(values):
    places = values + language.program_id(0) * 256 + language.arange(0, 256)
    language.store(places, language.load(places) + 1)


x = torch.ones(1 << 20).cuda()
for _ in range(20):
    increment[(4096,)](x, num_warps=8)
print(x.cpu()[0].item())
