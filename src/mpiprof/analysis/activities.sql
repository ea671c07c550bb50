-- What a rank did besides MPI, for comparing it with its peers.

-- Ranks are peers if they run the same ones of the kernels that are hot on any rank.
CREATE VIEW roles AS
WITH used AS (
    SELECT rank, kernel,
        sum(total_ns) / nullif(sum(sum(total_ns)) OVER (PARTITION BY rank), 0) AS share
    FROM stored.kernel_totals GROUP BY rank, kernel
)
SELECT rank, coalesce(bit_xor(hash(kernel)) FILTER (
    kernel IN (SELECT kernel FROM used WHERE share >= 0.05)), 0) AS role
FROM stored.ranks LEFT JOIN used USING (rank) WHERE data != 'missing' GROUP BY rank;

CREATE MACRO activities_of(some_ranks) AS TABLE
WITH calls AS (
    SELECT rank, thread, site, start_ns, duration_ns FROM stored.mpi_events
    WHERE first_of_call AND rank IN (SELECT rank FROM query_table(some_ranks))
    UNION ALL
    SELECT rank, thread, site, start_ns, duration_ns FROM stored.mpi_polls
    WHERE rank IN (SELECT rank FROM query_table(some_ranks))
), gaps AS (
    SELECT rank, site, lag(site) OVER in_order AS earlier,
        lag(start_ns + duration_ns) OVER in_order AS from_ns,
        start_ns AS to_ns
    FROM calls WINDOW in_order AS (PARTITION BY rank, thread ORDER BY start_ns)
), others AS (
    SELECT rank, 'kernel' AS kind, label AS name, start_ns, duration_ns
    FROM stored.kernel_launches JOIN stored.kernel_names USING (kernel)
    UNION ALL SELECT rank, 'copy', kind, start_ns, duration_ns FROM stored.gpu_copies
    UNION ALL SELECT rank, 'range', operation_of(name), start_ns, duration_ns
    FROM stored.nvtx_ranges WHERE 2 * mpi_ns < duration_ns  -- One around a wait is as long on every rank.
    UNION ALL SELECT rank, 'sync', function, start_ns, duration_ns FROM stored.cuda_calls
    WHERE function LIKE '%Synchronize'
)
FROM others WHERE rank IN (SELECT rank FROM query_table(some_ranks)) AND duration_ns IS NOT NULL
UNION ALL
SELECT gaps.rank, 'host', earlier.call || ' and ' || later.call, from_ns, to_ns - from_ns
FROM gaps JOIN site_names AS later USING (rank, site)
    JOIN site_names AS earlier ON earlier.rank = gaps.rank AND earlier.site = gaps.earlier
WHERE to_ns > from_ns;
