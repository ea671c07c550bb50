"""The sets, against CUPTI's real host API."""

import json

import pytest
from support.profiling import assert_refused, mpiprof

from mpiprof.counters.catalogue import expand_metrics
from mpiprof.counters.sets import SETS
from mpiprof.errors import UsageError

CHIPS = ("GV100", "TU102", "GA100", "AD102", "GH100", "GB100")


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    done = mpiprof("metrics", "--format", "json", cwd=tmp_path_factory.mktemp("metrics"))
    return {(row["chip"], row["set"]): row for row in json.loads(done.stdout)["sets"]}


def roles(metrics):
    return {(metric.role, metric.subject) for metric in metrics if metric.role}


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("name", SETS)
def test_every_chip_fills_every_column(listed, chip, name):
    row = listed[chip, name]
    had = [metric for metric in SETS[name] if set(metric.names) & set(row["metrics"])]
    assert roles(had) == roles(SETS[name])
    assert 1 < row["passes"] <= 20
    assert name != "full" or sum("stalled" in metric for metric in row["metrics"]) >= 16


def test_no_name_in_the_table_is_mistyped(listed, tmp_path):
    done = mpiprof("metrics", "--chip", "gb202", "--format", "json", cwd=tmp_path)
    had = {metric for row in listed.values() for metric in row["metrics"]}
    had |= {row["metric"] for row in json.loads(done.stdout)["metrics"]}
    assert [metric.names for metric in SETS["full"] if not had & set(metric.names)] == []


def test_the_text_has_passes_and_meanings(tmp_path):
    text = mpiprof("metrics", "--chip", "GH100", cwd=tmp_path).stdout
    assert ("passes" in text, "# of bytes accessed in DRAM" in text) == (True, True)
    assert "dram__" not in mpiprof("metrics", "--chip", "GH100", "--list-sets", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run --set roofine true", "use --set roofline."),
        ("run --metrics dram__byte.sum true", "the nearest are dram__bytes,"),
        ("run --metrics dram__bytes.summ true", "the nearest are dram__bytes.sum,"),
        ("run --metrics regex:( true", "cannot be used"),
        ("run --metrics regex:. true", "choose fewer"),
        ("run --set basic --metrics nvlrx__bytes.sum true", "in one run with --set basic"),
        ("run --metrics , true", "is empty"),
        ("run --set basic --replay-mode application true", "auto or spread or kernel"),
        ("run --set basic --exclude-kernel ( true", "never closed"),
        ("run --exclude-kernel a true", "add --set"),
        ("run --set basic --no-gpu true", "need GPU tracing"),
        ("metrics --chip H100", "the nearest are GH100"),
    ],
)
def test_a_mistake_is_refused_before_launch(line, words, tmp_path):
    assert_refused(mpiprof(*line.split(), cwd=tmp_path), words)
    assert list(tmp_path.iterdir()) == []


def test_with_no_cupti_that_works_only_whole_names_pass(tmp_path):
    (tmp_path / "libcupti.so.13").write_text("not a library")
    assert expand_metrics([tmp_path], ["dram__bytes.sum"], None) == ["dram__bytes.sum"]
    with pytest.raises(UsageError, match="give a whole name"):
        expand_metrics([tmp_path], ["dram__bytes"], None)
