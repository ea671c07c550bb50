"""Each MPI call is counted once, with the right bytes and what matching needs, on both MPIs."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support.machine import MPICH, OPEN_MPI, PROJECT, TESTS, WORKLOADS, output_of, require
from support.matching import assert_everything_matches, assert_totals_are_those_noted
from support.profiling import mpiprof, profile

from mpiprof.launcher.installation import find_installation
from mpiprof.launcher.program import find_program


@pytest.fixture(scope="module")
def every_call(build, mpi, tmp_path_factory):
    program = build.mpi(mpi, "every_call.c")
    return profile("-np", 4, program, cwd=tmp_path_factory.mktemp("every_call"))


def test_c_totals(every_call):
    assert_totals_are_those_noted(every_call)
    assert every_call.problems == []


def test_c_events_match_across_ranks(every_call):
    assert_everything_matches(every_call)


def test_no_wrapper_goes_untried(every_call):
    exported = output_of("nm", "-D", "--defined-only", find_installation().library)
    wrapped = set(re.findall(r" (MPI_\w+)(?<!_c)$", exported, re.MULTILINE))
    assert wrapped - {row["function"] for row in every_call.json["mpi"]} == {
        "MPI_Init",
        "MPI_Abort",
    }


def test_peers_and_roots_are_world_ranks(every_call):
    across = "JOIN stored.communicators USING (rank, communicator) WHERE remote_size IS NOT NULL"
    assert every_call.sql(
        f"""SELECT function, rank, peer FROM stored.mpi_events {across}
        AND function IN ('MPI_Send', 'MPI_Recv', 'MPI_Bcast') ORDER BY ALL"""
    ) == [
        ("MPI_Bcast", 0, 2),
        ("MPI_Bcast", 1, None),
        ("MPI_Bcast", 2, 2),
        ("MPI_Bcast", 3, None),
        ("MPI_Recv", 3, 0),
        ("MPI_Send", 0, 3),
    ]


def test_a_cancelled_receive_says_so(every_call):
    cancelled = "SELECT rank, tag FROM stored.mpi_events WHERE stage = 'cancelled' ORDER BY rank"
    assert every_call.sql(cancelled) == [(rank, 77) for rank in range(4)]


def test_large_count_forms_count_under_the_ordinary_name(build, tmp_path):
    result = profile("-np", 4, build.mpi(MPICH, "every_call.c", "-DLARGE"), cwd=tmp_path)
    assert_totals_are_those_noted(result)
    assert_everything_matches(result)


@pytest.mark.parametrize("flags", [(), ("-DMODULE",)], ids=["mpif.h", "use mpi"])
def test_fortran(build, mpi, flags, tmp_path):
    result = profile("-np", 4, build.mpi(mpi, "fortran_calls.F90", *flags), cwd=tmp_path)
    assert_totals_are_those_noted(result)
    assert_everything_matches(result)
    pairs = [(row["source"], row["destination"]) for row in result.json["traffic"]]
    assert pairs == [(0, 3), (1, 0), (2, 1), (3, 2)]


def test_mpi4py_gets_right_results_and_is_recorded(build, mpi, tmp_path):
    library = tmp_path / mpi.wheel_library
    library.symlink_to(find_program([str(build.mpi(mpi, "call_cost.c"))]).mpi[1])
    pytest_in_mpi = (sys.executable, "-m", "pytest", "--with-mpi", "-p", "no:cacheprovider", "-q")
    result = profile(
        *(
            "-np",
            3,
            *mpi.launch,
            *pytest_in_mpi,
            "--timeout=60",
            TESTS / "in_mpi" / "test_mpi4py_results.py",
        ),
        cwd=tmp_path,
        env={"MPI4PY_LIBMPI": str(library), "LD_LIBRARY_PATH": str(tmp_path)},
    )
    assert result.stdout.count("5 passed") == 3
    assert result.calls("MPI_Ialltoallv") == [1, 1, 1]
    assert result.by("mpi", "function", rank=2)["MPI_Gatherv"]["bytes_sent"] == 24
    assert_everything_matches(result)


def test_a_call_address_leads_to_its_line(build, mpi, tmp_path):
    program = build.mpi(mpi, "call_cost.c")
    result = profile("-np", 1, program, 10, cwd=tmp_path)
    ((module, address),) = result.sql(
        "SELECT module, address FROM stored.mpi_totals WHERE function = 'MPI_Allreduce'"
    )
    place = output_of(require("addr2line", "binutils"), "-e", module, hex(address - 1))
    line = int(re.search(r"call_cost\.c:(\d+)", place)[1])
    assert "MPI_Allreduce" in (WORKLOADS / "call_cost.c").read_text().splitlines()[line - 1]
    assert f"call_cost+{address:#x}" in [site["symbol"] for site in result.json["sites"]]


@pytest.fixture
def case(build, mpi, tmp_path):
    def run_case(name, *options, ranks=1, **expectations):
        program = build.mpi(mpi, "mpi_cases.cpp")
        return profile("-np", ranks, *options, program, name, cwd=tmp_path, **expectations)

    return run_case


def test_threads_that_overlap_are_counted_exactly(case):
    result = case("threads")
    assert result.calls("MPI_Isend") == result.calls("MPI_Waitall") == [8000]
    assert_everything_matches(result)


def test_threads_that_come_and_go_share_one_set_of_totals(case):
    result = case("short_lived_threads")
    assert result.sql("SELECT calls FROM stored.mpi_totals WHERE function = 'MPI_Barrier'") == [
        (300,)
    ]
    assert result.sql(
        "SELECT count(DISTINCT thread) FROM stored.mpi_events WHERE function = 'MPI_Barrier'"
    ) == [(300,)]


@pytest.mark.parametrize(("name", "status"), [("polls", 0), ("polls_and_dies", 137)])
def test_a_run_of_empty_polls_is_one_event(case, name, status):
    result = case(name, status=status)
    assert result.calls("MPI_Test") == result.calls("MPI_Iprobe") == [50_000]
    totals = result.by("mpi", "function")
    assert result.sql("SELECT function, calls, inside_ns FROM stored.mpi_polls ORDER BY 1") == [
        (function, 50_000, totals[function]["total_ns"]) for function in ("MPI_Iprobe", "MPI_Test")
    ]
    assert result.json["run"]["events"] < 10


def test_a_full_ring_drops_events_and_keeps_totals_and_numbers(case):
    result = case("bursts", "--buffer-size", "128K")
    assert result.calls("MPI_Allreduce") == [200_000]
    assert result.problems == ["events_dropped"]
    run = result.json["run"]
    assert run["events"] + run["events_dropped"] == 200_000 + 3  # Init, the world and Finalize.
    ((kept, last_number),) = result.sql("SELECT count(number), max(number) FROM stored.mpi_events")
    assert kept < 100_000 < last_number


def test_an_error_that_the_program_handles_stays_harmless(case):
    result = case("handled_errors")
    assert result.stdout == "1 1\n"
    assert result.by("mpi", "function")["MPI_Send"]["bytes_sent"] == 0
    assert result.json["traffic"] == []


def test_an_exception_passes_through_and_later_calls_still_count(build, tmp_path):
    result = profile(
        "-np", 1, build.mpi(OPEN_MPI, "mpi_cases.cpp"), "throwing_handler", cwd=tmp_path
    )
    assert result.stdout == "caught\n"
    assert result.calls("MPI_Send") == [2]
    assert result.calls("MPI_Allreduce") == result.calls("MPI_Finalize") == [1]


def test_an_abort_from_an_error_handler_gives_its_code(build, tmp_path):
    program = build.mpi(OPEN_MPI, "mpi_cases.cpp")
    result = profile("-np", 1, program, "aborting_handler", cwd=tmp_path, status=21)
    assert "MPI_Abort with code 21" in result.finding("rank_failed")["message"]


def test_an_open_wait_names_the_message_that_it_waits_for(case):
    result = case("open_wait", ranks=2, status=134)
    (call,) = result.json["ranks"][1]["open_calls"]
    assert (call["function"], call["peer"], call["tag"]) == ("MPI_Wait", 0, 42)
    assert call["communicator"] not in (None, 1)


def test_an_unknown_mpi_is_passed_through_with_a_finding(build, tmp_path):
    library = build.c(WORKLOADS / "serial_mpi.c", "-shared", "-fPIC", "-DLIBRARY")
    result = profile(build.c(WORKLOADS / "serial_mpi.c", library), cwd=tmp_path)
    assert result.stdout == "21\n"
    assert result.problems == ["mpi_not_seen"]
    assert result.json["mpi"] == []


def test_another_preloaded_tool_still_sees_the_calls(build, mpi, tmp_path):
    tool = build.mpi(mpi, "counting_tool.c", "-shared", "-fPIC")
    program = build.mpi(mpi, "call_cost.c")
    result = profile("-np", 1, program, 12, cwd=tmp_path, env={"LD_PRELOAD": str(tool)})
    assert "the tool saw 12 calls" in result.stdout
    assert result.calls("MPI_Allreduce") == [12]


def test_another_mpis_launcher_is_a_finding(build, tmp_path):
    program = build.mpi(MPICH, "call_cost.c")
    result = profile("-np", 3, *OPEN_MPI.launch, program, 5, cwd=tmp_path)
    assert result.finding("singleton_ranks")["ranks"] == [0, 1, 2]
    fix = shlex.split(result.finding("singleton_ranks")["fix"].rstrip("."))[1:]
    assert profile("-np", 3, *fix, program, 5, cwd=tmp_path).problems == []
    assert result.calls("MPI_Allreduce") == [5, 5, 5]


def test_a_row_with_an_unknown_role_stops_the_build(tmp_path):
    (tmp_path / "table").write_text("Send _ cuont\n")
    generator = PROJECT / "native" / "mpi" / "generate_wrappers.py"
    command = [sys.executable, generator, tmp_path / "table", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stderr == "MPI_Send: no role is called cuont\n"


def test_the_launcher_installed_with_the_programs_library_comes_first(build, tmp_path):
    program = build.mpi(MPICH, "call_cost.c")
    for folder in ("lib", "bin"):
        (tmp_path / folder).mkdir()
    shutil.copy(find_program([str(program)]).mpi[1], tmp_path / "lib")
    (tmp_path / "bin" / "mpiexec").symlink_to(MPICH.tool("mpiexec"))
    own_library = {"LD_LIBRARY_PATH": str(tmp_path / "lib")}
    done = mpiprof("run", "--dry-run", "-np", 2, program, cwd=tmp_path, env=own_library)
    assert done.stderr.startswith(f"{tmp_path}/bin/mpiexec -n 2 ")
