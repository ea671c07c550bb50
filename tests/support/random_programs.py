"""Seeded MPI programs, which reach MPI in different ways, and the calls that each must make."""

import random
from collections import Counter
from dataclasses import dataclass

# Each is C for one step, and the calls that it makes on every rank.
_STEPS = [
    ("F(Allreduce)(&value, &got, 1, MPI_INT, MPI_SUM, comm);", "Allreduce"),
    ("got = value; F(Bcast)(&got, 1, MPI_INT, 0, comm);", "Bcast"),
    ("F(Scan)(&value, &got, 1, MPI_INT, MPI_MAX, comm);", "Scan"),
    (
        "F(Sendrecv)(&value, 1, MPI_INT, next, 1, &got, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, "
        "&status); value += status.MPI_SOURCE;",
        "Sendrecv",
    ),
    (
        "F(Irecv)(&got, 1, MPI_INT, next, 2, comm, requests);"
        "F(Isend)(&value, 1, MPI_INT, next, 2, comm, requests + 1);"
        "F(Waitall)(2, requests, statuses);",
        "Irecv Isend Waitall",
    ),
    (
        "F(Iallreduce)(&value, &got, 1, MPI_INT, MPI_MIN, comm, requests);"
        "F(Wait)(requests, MPI_STATUS_IGNORE);",
        "Iallreduce Wait",
    ),
    ("F(Comm_dup)(comm, &other); F(Comm_free)(&comm); comm = other;", "Comm_dup Comm_free"),
    (
        "F(Comm_split)(comm, 0, -rank, &other); MPI_Comm_set_attr(other, key, 0);"
        "F(Comm_free)(&other);",
        "Comm_split Comm_free Barrier",
    ),
    ("got = F(Send)(&value, 1, MPI_INT, 99, 0, comm) != MPI_SUCCESS;", "Send"),
    ("errno = 42; F(Send)(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm); got = errno;", "Send"),
]
_WAYS_TO_CALL = [
    "MPI_##name",
    "PMPI_##name",
    '((typeof(&MPI_##name))dlsym(RTLD_DEFAULT, "MPI_" #name))',
    '((typeof(&MPI_##name))dlsym(RTLD_NEXT, "MPI_" #name))',
    "({ static typeof(&MPI_##name) volatile stored = MPI_##name; stored; })",
]
_WAYS_TO_LINK = [
    ("-Wl,-z,lazy",),
    ("-Wl,-z,now", "-Wl,-z,relro"),
    ("-fno-plt",),
    ("-fno-pie", "-no-pie"),
    ("-O2", "-Wl,--hash-style=sysv"),
]
_PROGRAM = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <mpi.h>
#include <stdio.h>
#define F(name) {way}
static int on_delete(MPI_Comm freed, int key, void* value, void* extra) {{
  return F(Barrier)(freed);
}}
int main(void) {{
  int rank, key, got = 0;
  MPI_Comm comm, other;
  MPI_Request requests[2];
  MPI_Status status, statuses[2];
  F(Init)(0, 0);
  F(Comm_dup)(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, 0);
  MPI_Comm_rank(comm, &rank);
  int value = rank + 1, next = 1 - rank;
  {steps}
  printf("%d: %d %d\\n", rank, value, F(Wait) == MPI_Wait);
  fflush(stdout);
  F(Finalize)();
  return {status};
}}
"""


@dataclass(frozen=True)
class RandomProgram:
    source: str
    flags: tuple[str, ...]
    calls: Counter
    status: int


def random_program(seed):
    """For 2 ranks. Any five seeds in a row have every way to call and to link."""
    generator = random.Random(seed)
    steps = generator.choices(_STEPS, k=60)
    names = ["Init", "Comm_dup", "Finalize", *(name for _, made in steps for name in made.split())]
    status = generator.choice([0, 0, 3])
    source = _PROGRAM.format(
        way=_WAYS_TO_CALL[seed % 5],
        steps="\n  ".join(f"{code} value = (31 * value + got) % 10007;" for code, _ in steps),
        status=status,
    )
    flags = _WAYS_TO_LINK[(seed + seed // 5) % 5]
    return RandomProgram(source, flags, Counter(f"MPI_{name}" for name in names), status)
