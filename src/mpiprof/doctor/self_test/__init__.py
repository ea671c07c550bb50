"""`doctor --self-test`: kernels of known work under the whole product, on this GPU."""
