"""OptiX launches have no names, so each NVTX range around some becomes a kernel of its own."""

from mpiprof.store.report import Report

_IN_RANGES = """
CREATE TEMP TABLE optix_in_ranges AS
WITH launches AS (
    SELECT rank, process, device, correlation, kernel AS unnamed, launches.duration_ns,
        unnest([thread, -1]) AS thread, calls.start_ns
    FROM stored.kernel_launches AS launches JOIN stored.kernel_names USING (kernel)
        JOIN stored.cuda_calls AS calls USING (rank, process, correlation)
    WHERE mangled = 'optixLaunch'
), ranges AS (
    SELECT rank, process, coalesce(thread, -1) AS thread, domain, depth, start_ns,
        operation_of(name) AS name, start_ns AS opened_ns, start_ns + duration_ns AS closed_ns
    FROM stored.nvtx_ranges
)
SELECT rank, process, device, correlation, unnamed, duration_ns, name,
    -('0x' || md5(name)[:12])::BIGINT AS named
FROM launches CROSS JOIN (SELECT DISTINCT domain, depth FROM ranges)
    ASOF JOIN ranges USING (rank, process, thread, domain, depth, start_ns)
WHERE launches.start_ns <= closed_ns
QUALIFY row_number() OVER (PARTITION BY rank, process, correlation ORDER BY opened_ns DESC) = 1
"""
_LAUNCHES = """
SELECT launches.* REPLACE (coalesce(named, kernel) AS kernel)
FROM {} AS launches LEFT JOIN (SELECT *, unnamed AS kernel FROM optix_in_ranges)
    USING (rank, process, correlation, kernel)
"""
_TOTALS = """
SELECT rank, process, device, kernel, sum(launches)::BIGINT AS launches,
    sum(untimed)::BIGINT AS untimed, sum(measured)::BIGINT AS measured,
    sum(total_ns)::BIGINT AS total_ns
FROM (
    FROM {} UNION ALL BY NAME
    SELECT rank, process, device, kernel, sign AS launches, 0 AS measured,
        if(duration_ns IS NULL, sign, 0) AS untimed, sign * coalesce(duration_ns, 0) AS total_ns
    FROM (SELECT *, unnest([named, unnamed]) AS kernel, unnest([1, -1]) AS sign
          FROM optix_in_ranges)
) GROUP BY rank, process, device, kernel HAVING sum(launches) > 0
"""
_NAMES = """
FROM {} UNION ALL BY NAME
SELECT DISTINCT named AS kernel, 'optixLaunch [' || ranges.name || ']' AS mangled,
    mangled AS demangled, 'OptiX launch [' || ranges.name || ']' AS label, 'optixLaunch' AS name
FROM optix_in_ranges AS ranges
"""


def split_optix_launches(report: Report) -> None:
    if report.values("SELECT 1 FROM stored.kernel_names WHERE mangled = 'optixLaunch'"):
        report.connection.execute(_IN_RANGES)
        report.redefine("kernel_launches", _LAUNCHES)
        report.redefine("kernel_totals", _TOTALS)
        report.redefine("kernel_names", _NAMES)
