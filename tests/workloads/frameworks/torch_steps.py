"""20 steps of one sine each, in the way that the argument names."""

import contextlib
import sys

import torch

mode = sys.argv[1]
pinned = torch.ones(1 << 20).pin_memory()
x = pinned.cuda()
y = torch.empty_like(x)


def step():
    torch.sin(x, out=y)


if mode == "graphs":
    step()  # Loads the kernel, which a capture may not do.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    step = graph.replay
elif mode == "compile":
    step = torch.compile(lambda: y.copy_(torch.sin(x)))
    step()

if mode == "eager":
    around = torch.autograd.profiler.emit_nvtx()
elif mode == "profiler":
    around = torch.profiler.profile()
else:
    around = contextlib.nullcontext()

with around:
    for _ in range(20):
        with torch.cuda.nvtx.range("step"):
            step()
    torch.cuda.synchronize()
print(f"{y[0].item():.4f}")
