-- Where the time of each rank's GPU went. Work on different streams overlaps, so the rows can add
-- up to more than the wall time.

-- Of a copy's two ends, the one that sets its speed.
CREATE VIEW copies_by_memory AS
SELECT *, CASE WHEN kind = 'memset' THEN NULL
               WHEN 'pageable' IN (source, destination) THEN 'pageable'
               WHEN 'managed' IN (source, destination) THEN 'managed'
               WHEN 'pinned' IN (source, destination) THEN 'pinned'
               WHEN source = 'device' AND destination = 'device' THEN 'device' END AS memory
FROM stored.gpu_copies;

CREATE VIEW gpu_breakdown AS
WITH traced AS (
    SELECT rank, kind, memory, count(*) AS count, count(duration_ns) AS timed, sum(bytes) AS bytes,
        coalesce(sum(duration_ns), 0) AS total_ns
    FROM copies_by_memory WHERE memory IS NOT NULL GROUP BY ALL
), copies AS (
    -- The totals do not know the kind of memory. What the trace lacks of them has none.
    FROM traced UNION ALL BY NAME
    SELECT rank, kind, sum(count) AS count, sum(timed) AS timed, sum(bytes) AS bytes,
        sum(total_ns) AS total_ns
    FROM (SELECT rank, kind, count, count - untimed AS timed, bytes, total_ns
          FROM stored.copy_totals
          UNION ALL SELECT rank, kind, -count, -timed, -bytes, -total_ns FROM traced)
    GROUP BY rank, kind HAVING sum(count) > 0
), everything AS (
    SELECT *, 1e9 * bytes * timed / count / nullif(total_ns, 0) AS bytes_per_s FROM copies
    UNION ALL BY NAME
    SELECT rank, 'kernel' AS kind, sum(launches) AS count, sum(total_ns) AS total_ns
    FROM stored.kernel_totals GROUP BY rank
    UNION ALL BY NAME
    SELECT rank, 'idle' AS kind, wall_ns - gpu_ns AS total_ns
    FROM ranks SEMI JOIN gpu_totals USING (rank)
)
SELECT rank, kind, memory, count::BIGINT AS count, bytes::BIGINT AS bytes,
    total_ns::BIGINT AS total_ns, bytes_per_s::DOUBLE AS bytes_per_s
FROM everything WHERE NOT getvariable('counters_only')
ORDER BY rank, kind = 'idle', total_ns DESC, kind, memory;
