"""What the self-test's program does, as its checks expect it."""

BLOCK = 256
THREADS = {"triad": 1 << 25, "fma_chain": 1 << 20}
STEPS = 100  # Each launches both, inside one range.
GRAPH_NODES, GRAPH_LAUNCHES = 4, 5

ARRAY_BYTES = 8 * THREADS["triad"]
UPLOAD_BYTES, DOWNLOAD_BYTES = 8 << 20, 1 << 20

COPY_BYTES = {
    "host_to_device": UPLOAD_BYTES,
    "device_to_host": DOWNLOAD_BYTES,
    "device_to_device": ARRAY_BYTES,
    "memset": ARRAY_BYTES,
}
FP64_FLOPS = {"triad": 2 * THREADS["triad"], "fma_chain": 2 * 1024 * THREADS["fma_chain"]}
TRIAD_DRAM_BYTES = 3 * ARRAY_BYTES  # Far more than any L2 holds.
