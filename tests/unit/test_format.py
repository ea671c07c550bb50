"""What a release wrote opens, whole, in every later one. tests/fixtures has each format version."""

import json
import random
import re
import shutil

import pytest
from support.machine import PROJECT, TESTS
from support.profiling import Profile, mpiprof

from mpiprof.protocol import chunk_file
from mpiprof.store.manifest import FORMAT_VERSION
from mpiprof.store.schema import TABLES

CURRENT = TESTS / "fixtures" / f"format-{FORMAT_VERSION}"


def assert_holds(actual, expected, where="report"):
    """A later release may add fields and findings, and nothing else may change."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(actual[key], value, f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), where
        for index, value in enumerate(expected):
            assert_holds(actual[index], value, f"{where}[{index}]")
    elif expected is not None:  # What was not measured may be worked out later.
        assert actual == expected, where


def assert_is_the_fixture(result, folder=CURRENT):
    assert_holds(result.json, json.loads((folder / "expected.json").read_text()))
    assert result.problems == []


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", ["finished.mpiprof", "unmerged.mpiprof"])
def test_every_format_opens_whole(version, name):
    folder = TESTS / "fixtures" / f"format-{version}"
    assert_is_the_fixture(Profile(folder / name), folder)


@pytest.fixture
def finished(tmp_path):
    return shutil.copytree(CURRENT / "finished.mpiprof", tmp_path / "report")


@pytest.fixture
def unmerged(tmp_path):
    return shutil.copytree(CURRENT / "unmerged.mpiprof", tmp_path / "report")


def rewrite_chunks(report, change):
    paths = sorted(report.rglob("*.chunks"))
    chunks = [piece.chunk for path in paths for piece in chunk_file.scan(path.read_bytes())]
    for path in paths:
        path.unlink()
    with paths[0].open("wb") as file:
        chunk_file.append(file.fileno(), change(chunks))
    return paths[0]


def test_chunks_may_come_twice_and_in_any_order(unmerged):
    rewrite_chunks(unmerged, lambda chunks: random.Random(1).sample(2 * chunks, 2 * len(chunks)))
    assert_is_the_fixture(Profile(unmerged))


@pytest.mark.parametrize("seed", range(6))
def test_lost_chunks_change_nothing_without_a_finding(unmerged, seed):
    rewrite_chunks(
        unmerged, lambda chunks: random.Random(seed).sample(chunks, len(chunks) - 1 - seed)
    )
    result = Profile(unmerged)
    if not {"events_dropped", "rank_cut_off", "rank_missing"} & set(result.problems):
        assert_is_the_fixture(result)


def test_a_torn_journal_is_named_and_the_rest_is_read(unmerged):
    journal = rewrite_chunks(unmerged, list)
    journal.write_bytes(journal.read_bytes()[:-10])
    result = Profile(unmerged)
    assert "journal.chunks has" in result.finding("data_corrupt")["message"]
    assert len(result.finding("rank_cut_off")["ranks"]) == 1
    assert result.calls("MPI_Allreduce").count(60) >= 3


def test_a_damaged_table_is_named_and_the_rest_is_read(finished):
    (finished / "tables" / "kernel_totals.parquet").write_bytes(b"")
    result = Profile(finished)
    assert result.problems == ["data_corrupt"]
    assert "kernel_totals.parquet is not a whole" in result.finding("data_corrupt")["message"]
    assert result.calls("MPI_Allreduce") == [60] * 4


def test_a_report_with_no_tables_still_opens(finished):
    shutil.rmtree(finished / "tables")
    done = mpiprof("report", finished, cwd=finished)
    assert (
        done.returncode,
        "tables/ranks.parquet is missing" in " ".join(done.stdout.split()),
    ) == (0, True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda text: text.replace('"format_version": 1', '"format_version": 99'),
            "upgrade mpiprof",
        ),
        (lambda text: text.replace('"command"', '"other"'), "lacks some of its fields"),
        (lambda text: text[:40], "is damaged"),
    ],
)
def test_a_manifest_that_cannot_be_used_is_refused(finished, change, words):
    manifest = finished / "manifest.json"
    manifest.write_text(change(manifest.read_text()))
    done = mpiprof("report", finished, cwd=finished)
    assert (done.returncode, words in done.stderr) == (2, True)


CONTRACT = {
    "ranks": "rank host end exit_code signal wall_ns mpi_ns wait_ns caused_wait_ns "
    "clock_error_ns gpus open_calls",
    "processes": "rank pid command recorded",
    "mpi": "rank function calls bytes_sent total_ns",
    "sites": "function file line symbol calls total_ns",
    "traffic": "source destination messages bytes",
    "kernels": "rank name demangled mangled launches selected total_ns sm_percent memory_percent "
    "flops dram_bytes bound",
    "copies": "rank kind count bytes total_ns",
    "nvtx": "rank name count total_ns gpu_ns mpi_ns",
}


def test_json_has_the_fields_that_programs_rely_on():
    report = json.loads(
        mpiprof("report", "finished.mpiprof", "--format", "json", cwd=CURRENT).stdout
    )
    assert report.keys() >= {"format_version", "run", "waits", "openacc", "findings"}
    assert report["run"].keys() >= {
        "command",
        "status",
        "exit_code",
        "ranks_expected",
        "wall_ns",
        "events",
        "events_dropped",
    }
    for table, fields in CONTRACT.items():
        assert report[table][0].keys() >= set(fields.split())
    assert report["kernels"][0]["flops"] == {"fp64": None, "fp32": None, "fp16": None}


def test_the_docs_name_every_field_and_finding():
    def named_in(page):
        return set(re.findall(r"`(\w+)`", (PROJECT / "docs" / page).read_text()))

    report = Profile(CURRENT / "finished.mpiprof").json
    fields = {
        *report,
        *report["run"],
        *json.loads((CURRENT / "finished.mpiprof" / "manifest.json").read_text()),
    }
    fields |= {
        field for rows in report.values() if isinstance(rows, list) for row in rows for field in row
    }
    fields |= {name for table, columns in TABLES.items() for name in (table, *columns)}
    assert fields - named_in("report-format.md") == set()

    checks = "".join(
        path.read_text() for path in (PROJECT / "src/mpiprof/analysis/findings").glob("*.py")
    )
    codes = set(re.findall(r'Finding\(\s*"(\w+)"', checks))
    assert "rank_failed" in codes
    assert codes - named_in("findings.md") == set()
