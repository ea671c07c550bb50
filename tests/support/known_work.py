"""workloads/known_work.cu and its answers: run on a GPU, or replayed from its recording."""

from support.machine import output_of
from support.profiling import profile
from support.recordings import AXHELM, GRAPH_NODE, SMOOTH, TRIAD, counter_images, replay

LAUNCHES = {TRIAD: 300, AXHELM: 300, SMOOTH: 100, GRAPH_NODE: 20}
FLOPS = {TRIAD: ("fp64", 2 << 25), AXHELM: ("fp64", 2 << 30), SMOOTH: ("fp32", 2 << 30)}


def known_work(build, device, folder, *options, env=None, major=13):
    if device == "doubles":
        env = counter_images(folder) | (env or {})
        return replay(build, "known-work-13.0", folder, *options, env=env, major=major)
    program = build.cuda("known_work.cu")
    result = profile(*options, program, cwd=folder)
    assert set(result.stdout.splitlines()) == {output_of(program).strip()}
    return result
