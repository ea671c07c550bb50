"""The heat map: the share of each moment that each group of ranks spent in MPI, or on the GPU."""

from mpiprof.store.report import Report

TIME_BINS = 120

_TRACED_SPANS = """
SELECT rank, 'mpi' AS kind, start_ns, duration_ns, 1.0::DOUBLE AS weight FROM stored.mpi_events
WHERE first_of_call
UNION ALL SELECT rank, 'mpi', from_ns, to_ns - from_ns, mpi_ns / greatest(to_ns - from_ns, 1)
FROM polling_loops
UNION ALL SELECT rank, 'gpu', from_ns, length_ns, 1 FROM gpu_busy
"""
# How many ranks the trace covers in each cell. Beyond a window or --max-size, no events do not
# mean no MPI.
_MEMBERS = """
CREATE OR REPLACE TEMP TABLE heat_members AS
WITH limited AS (
    SELECT rank, (min(start_ns) - {origin}) // {step} AS first,
        (max(start_ns + duration_ns) - {origin}) // {step} AS last
    FROM ({spans}) SEMI JOIN (
        FROM stored.ranks WHERE truncated_ns IS NOT NULL OR getvariable('has_window')
    ) USING (rank) GROUP BY rank
), covered AS (
    SELECT rank, if(getvariable('has_window'), min(first) OVER (), 0) AS from_bin,
        CASE WHEN truncated_ns IS NOT NULL THEN last
            WHEN getvariable('has_window') THEN max(last) OVER () ELSE {bins} END AS to_bin
    FROM stored.ranks LEFT JOIN limited USING (rank) WHERE traced AND data != 'missing'
)
SELECT rank // {group} AS band, bin, count(*) AS ranks
FROM covered JOIN range({bins}) AS bins(bin) ON bin BETWEEN from_bin AND to_bin GROUP BY ALL
"""
# An event adds to each bin that it spans. Nearly all lie in one, and are summed before that.
_HEAT = """
WITH spans AS (
    {spans}
    UNION ALL SELECT rank, 'mpi', calls.start_ns, end_ns - calls.start_ns, 1
    FROM stored.open_calls AS calls JOIN stored.ranks USING (rank) WHERE function LIKE 'MPI%'
), summed AS (
    SELECT kind, rank // {group} AS band, (start_ns - {origin}) // {step} AS first,
        (start_ns + duration_ns - {origin}) // {step} AS last, sum(weight) AS weight,
        sum(weight * duration_ns) AS total_ns,
        sum(weight * ((start_ns - {origin}) % {step})) AS head_ns,
        sum(weight * ((start_ns + duration_ns - {origin}) % {step})) AS tail_ns
    FROM spans WHERE duration_ns > 0 GROUP BY kind, band, first, last
)
SELECT kind, band, bin, least(100, round(100 * sum(CASE
    WHEN first = last THEN total_ns WHEN bin = first THEN weight * {step} - head_ns
    WHEN bin = last THEN tail_ns ELSE weight * {step} END) / {step} / ranks))::INTEGER AS percent
FROM (SELECT *, unnest(range(greatest(first, 0), least(last + 1, {bins}))) AS bin FROM summed)
    JOIN heat_members USING (band, bin)
GROUP BY kind, band, bin, ranks
"""


def heat_data(
    report: Report, extent: dict[str, int], group: int, step_ns: int
) -> dict[str, list[list[int | None]]]:
    """Give each kind's percentages, as a row of times for each group. None was not traced."""
    pieces = {
        "spans": _TRACED_SPANS,
        "group": group,
        "origin": extent["origin_ns"],
        "step": step_ns,
        "bins": TIME_BINS,
    }
    execute = report.connection.execute
    execute(_MEMBERS.format(**pieces))
    traced = set(execute("SELECT band, bin FROM heat_members").fetchall())
    maps: dict[str, list[list[int | None]]] = {}
    for kind, band, place, percent in execute(_HEAT.format(**pieces)).fetchall():
        if kind not in maps:
            maps[kind] = [
                [0 if (row, column) in traced else None for column in range(TIME_BINS)]
                for row in range(-(-extent["ranks"] // group))
            ]
        maps[kind][band][place] = percent
    return maps
