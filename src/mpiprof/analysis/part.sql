-- The totals of a part, counted again from what the trace has in its windows.

CREATE TEMP TABLE walls AS
SELECT rank, min(from_ns) AS from_ns, max(to_ns) AS to_ns,
    CASE WHEN any_value(data) != 'missing'
         THEN coalesce(sum(to_ns - from_ns), 0)::BIGINT END AS wall_ns
FROM stored.ranks LEFT JOIN windows USING (rank) GROUP BY rank;

CREATE OR REPLACE TEMP TABLE dependencies AS
SELECT dependencies.* REPLACE (greatest(start_ns, from_ns) AS start_ns,
    least(end_ns, to_ns) AS end_ns,
    CASE WHEN until_ns <= end_ns THEN least(until_ns, to_ns) ELSE until_ns END AS until_ns)
FROM dependencies ASOF JOIN windows ON dependencies.rank = windows.rank AND end_ns >= from_ns
WHERE start_ns < to_ns;

CREATE TEMP TABLE part_mpi_totals AS
WITH counted AS (
    SELECT rank, process, site, sum(calls) AS calls, sum(total_ns) AS total_ns, sum(bytes) AS bytes
    FROM (
        SELECT rank, process, site, first_of_call::INTEGER AS calls,
            calls * duration_ns AS total_ns,
            if(stage IN ('whole', 'started') AND action NOT IN ('receive', 'probe'), bytes, 0)
                AS bytes
        FROM stored.mpi_events
        UNION ALL SELECT rank, process, site, calls, inside_ns, 0 FROM stored.mpi_polls
    ) GROUP BY ALL
)
-- An event has one size, so a call that both reads and writes gets its share of the latter.
SELECT whole.* REPLACE (counted.calls::BIGINT AS calls, counted.total_ns::BIGINT AS total_ns,
    if(bytes_read > 0, bytes_sent * counted.calls / whole.calls, bytes)::BIGINT AS bytes_sent,
    if(bytes_read > 0, bytes, 0)::BIGINT AS bytes_read)
FROM stored.mpi_totals AS whole JOIN counted USING (rank, process, site);

CREATE TEMP TABLE part_peer_totals AS
SELECT rank, process, peer, count(*) AS messages, sum(bytes)::BIGINT AS bytes FROM stored.mpi_events
WHERE action = 'send' AND stage IN ('whole', 'started') AND peer IS NOT NULL GROUP BY ALL;

CREATE TEMP TABLE part_kernel_totals AS
SELECT rank, process, device, kernel, count(*) AS launches,
    count(*) FILTER (duration_ns IS NULL AND NOT launches.measured) AS untimed,
    count(*) FILTER (launches.measured) AS measured,
    coalesce(sum(duration_ns), 0)::BIGINT AS total_ns
FROM stored.kernel_launches AS launches GROUP BY rank, process, device, kernel;

CREATE TEMP TABLE part_copy_totals AS
SELECT rank, process, device, kind, count(*) AS count, count(*) - count(duration_ns) AS untimed,
    sum(bytes)::BIGINT AS bytes, coalesce(sum(duration_ns), 0)::BIGINT AS total_ns
FROM stored.gpu_copies GROUP BY rank, process, device, kind;

CREATE TEMP TABLE part_cuda_call_totals AS
SELECT rank, process, function, count(*) AS calls, coalesce(sum(duration_ns), 0)::BIGINT AS total_ns
FROM stored.cuda_calls GROUP BY rank, process, function;

CREATE TEMP TABLE part_openacc_totals AS
SELECT whole.* REPLACE (counted.calls AS calls, counted.total_ns AS total_ns,
    (async_calls * counted.calls / whole.calls)::BIGINT AS async_calls)
FROM stored.openacc_totals AS whole JOIN (
    SELECT rank, process, region, count(*) AS calls, sum(duration_ns)::BIGINT AS total_ns
    FROM stored.openacc_regions GROUP BY ALL
) AS counted USING (rank, process, region);

-- A range may span many windows: it has their time up to its end, less that up to its start.
CREATE TEMP TABLE part_ranges AS
SELECT ranges.*, (last.before_ns + least(start_ns + duration_ns, last.to_ns) - last.from_ns
    - coalesce(first.before_ns + least(start_ns, first.to_ns) - first.from_ns, 0))::BIGINT
    AS inside_ns
FROM stored.nvtx_ranges AS ranges
    ASOF JOIN windows AS last ON ranges.rank = last.rank AND start_ns + duration_ns >= last.from_ns
    ASOF LEFT JOIN windows AS first ON ranges.rank = first.rank AND start_ns >= first.from_ns
WHERE inside_ns > 0;

-- The MPI time of a range that the part cuts is its share of the whole range's.
CREATE TEMP TABLE part_nvtx_totals AS
SELECT rank, process, name, domain, count(*) AS count, sum(inside_ns)::BIGINT AS total_ns,
    sum(mpi_ns * (inside_ns / duration_ns))::BIGINT AS mpi_ns
FROM part_ranges GROUP BY rank, process, name, domain;
