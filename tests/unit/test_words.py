"""What people type and read."""

import pytest

from mpiprof.analysis.wording import name_ranks, name_signal
from mpiprof.cli.values import parse_size
from mpiprof.rank_agent.identity import rank_and_size
from mpiprof.views import units


@pytest.mark.parametrize(
    ("ranks", "words"),
    [
        ([2, 2], "rank 2"),
        ([7, 0, 4, 5, 6], "ranks 0, 4-7"),
        (range(4000), "ranks 0-3999"),
        (range(0, 4000, 2), "ranks 0, 2, 4, 6 and 1,996 more"),
    ],
)
def test_ranks(ranks, words):
    assert name_ranks(ranks) == words


def test_signals():
    assert [name_signal(number) for number in (7, 31, 40)] == ["SIGBUS", "SIGSYS", "signal 40"]


def test_units():
    nanoseconds = (0, 999, 999_600, 12_340_000, 3600e9)
    assert list(map(units.duration, nanoseconds)) == [
        "0",
        "999 ns",
        "1.00 ms",
        "12.3 ms",
        "3,600 s",
    ]
    assert list(map(units.count, (999_999, 2_500_000_000))) == ["999,999", "2.50 G"]
    assert units.size(44_412_336) == "44.4 MB"


@pytest.mark.parametrize(
    "text", ["512M", "512m", "512 MB", "512MiB", "0.5G", "524288K", "536870912"]
)
def test_sizes(text):
    assert parse_size(text, "--size", least="1K", most="1G") == 512 << 20


def test_mpiexec_inside_a_batch_job_outranks_slurms_stale_variables():
    slurm = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2"}
    assert rank_and_size(slurm) == (0, 2)
    assert rank_and_size(slurm | {"PMI_RANK": "5", "PMI_SIZE": "8"}) == (5, 8)
    assert rank_and_size({"SLURM_PROCID": "0"}) == (None, None)
