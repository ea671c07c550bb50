"""20 launches of `increment`, in 4,096 blocks of 256 threads."""

import cupy
import numpy

increment = cupy.RawKernel(
    'extern "C" __global__ void increment(float* x) { x[blockIdx.x * 256 + threadIdx.x] += 1; }',
    "increment",
)
x = cupy.asarray(numpy.ones(1 << 20, numpy.float32))
for _ in range(20):
    increment((4096,), (256,), (x,))
print(x.get()[0])
