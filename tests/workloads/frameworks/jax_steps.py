"""20 steps of one kernel each."""

import jax
import numpy

x = jax.device_put(numpy.ones(1 << 20, numpy.float32), jax.devices("gpu")[0])
step = jax.jit(lambda values: values + 1)
for _ in range(20):
    x = step(x)
print(numpy.asarray(x)[0])
