"""20 launches of `increment`, in 4,096 blocks of 256 threads."""

import numpy
from numba import cuda


@cuda.jit
def increment(values):
    values[cuda.grid(1)] += 1


x = cuda.to_device(numpy.ones(1 << 20, numpy.float32))
for _ in range(20):
    increment[4096, 256](x)
print(x.copy_to_host()[0])
