"""Starts two children that launch 3 kernels each: children.py WAY DEVICE_WORK GPU_STEPS."""

import ctypes
import multiprocessing
import os
import sys


def work(library):
    device = ctypes.CDLL(library)
    device.device_start()
    for _ in range(3):
        device.device_axhelm(0, ctypes.c_long(5))
    device.device_synchronize()


if __name__ == "__main__":
    way, library, program = sys.argv[1:]
    command = [program, "start", "launch:3", "sync"]
    for _ in range(2):
        if way == "posix_spawn":
            os.waitpid(os.posix_spawn(program, command, os.environ), 0)
        elif way == "fork+exec":
            os.spawnv(os.P_WAIT, program, command)
        else:
            child = multiprocessing.get_context(way).Process(target=work, args=(library,))
            child.start()
            child.join()
