-- The JSON report's processes and ranks, and what it says of the whole run.

CREATE VIEW processes AS
SELECT rank, pid, parent_pid, command, recorded FROM stored.processes
ORDER BY rank, process;

CREATE TEMP TABLE ranks AS
WITH mpi_time AS (
    -- The call that a rank died in, or is in now, is MPI time too.
    SELECT rank, sum(total_ns)::BIGINT AS mpi_ns
    FROM (SELECT rank, total_ns FROM stored.mpi_totals
          UNION ALL
          SELECT rank, greatest(0, end_ns - calls.start_ns)
          FROM stored.open_calls AS calls JOIN stored.ranks USING (rank) WHERE function LIKE 'MPI%'
          UNION ALL SELECT rank, mpi_ns - in_polls_ns FROM polling_loops)
    GROUP BY rank
), waited AS (
    SELECT rank, coalesce(sum(total_ns), 0)::BIGINT AS wait_ns
    FROM analysed_ranks LEFT JOIN blame USING (rank) GROUP BY rank
), caused AS (
    SELECT analysed_ranks.rank, coalesce(sum(total_ns), 0)::BIGINT AS caused_wait_ns
    FROM analysed_ranks LEFT JOIN blame ON caused_by = analysed_ranks.rank GROUP BY ALL
), gpu_tracing AS (
    SELECT rank, true AS untraced FROM gpu_unseen ANTI JOIN gpu_totals USING (rank)
    UNION SELECT rank, true FROM stored.ranks WHERE getvariable('counters_only')
), own_cpus AS (
    -- A wrapper script may have bound the application more tightly than the launcher did.
    SELECT rank, first(cpus ORDER BY mpi_state IS NULL, start_ns) AS own_cpus
    FROM stored.processes WHERE recorded GROUP BY rank
), own_gpus AS (
    SELECT rank, list_sort(list(DISTINCT {'uuid': uuid, 'name': name})) AS gpus
    FROM used_devices GROUP BY rank
), open_calls AS (
    SELECT rank, list({'function': function, 'peer': peer, 'tag': tag, 'communicator': communicator}
                      ORDER BY process, thread) AS open_calls
    FROM stored.open_calls GROUP BY rank
), timed AS (
    SELECT ranks.*, wall_ns, untraced, coalesce(overlap_ns, 0) AS overlap_ns,
        CASE WHEN data != 'missing' THEN coalesce(mpi_ns, 0) END AS mpi_ns,
        CASE WHEN data != 'missing' THEN least(coalesce(gpu_ns, 0), wall_ns) END AS busy_ns
    FROM stored.ranks LEFT JOIN mpi_time USING (rank) LEFT JOIN gpu_time USING (rank)
        LEFT JOIN gpu_tracing USING (rank) JOIN walls USING (rank)
)
SELECT rank, host, coalesce(own_cpus, cpus) AS cpus, "end", exit_code, signal, wall_ns, mpi_ns,
    CASE WHEN untraced IS NOT true THEN busy_ns END AS gpu_ns,
    CASE WHEN data != 'missing'
         THEN greatest(0, wall_ns - mpi_ns - busy_ns + overlap_ns) END AS other_ns,
    CASE WHEN wait_ns > mpi_ns THEN mpi_ns ELSE wait_ns END AS wait_ns, caused_wait_ns,
    CASE WHEN gpu_ns IS NOT NULL THEN overlap_ns END AS hidden_mpi_ns, clock_error_ns,
    coalesce(gpus, []) AS gpus, coalesce(open_calls, []) AS open_calls
FROM timed LEFT JOIN own_gpus USING (rank) LEFT JOIN open_calls USING (rank)
    LEFT JOIN own_cpus USING (rank) LEFT JOIN waited USING (rank) LEFT JOIN caused USING (rank)
ORDER BY rank;

-- The efficiencies of the POP model. Time in MPI during which the GPU works is useful too.
CREATE VIEW efficiency AS
WITH edges AS (
    SELECT rank, sum(total_ns) FILTER (function LIKE 'MPI_Init%') AS init_ns,
        sum(total_ns) FILTER (function = 'MPI_Finalize') AS finalize_ns
    FROM stored.mpi_totals GROUP BY rank
), work AS (
    SELECT *, greatest(wall_ns - mpi_ns + coalesce(hidden_mpi_ns, 0), 0) AS useful_ns
    FROM ranks JOIN edges USING (rank)
)
SELECT avg(useful_ns) / nullif(max(useful_ns), 0) AS load_balance,
    max(useful_ns) / nullif(greatest(
        max(useful_ns), max(wall_ns - coalesce(init_ns, 0)) - coalesce(min(finalize_ns), 0)), 0)
        AS communication_efficiency,
    load_balance * communication_efficiency AS parallel_efficiency,
    sum(hidden_mpi_ns) FILTER (gpu_ns > 0) / nullif(sum(mpi_ns), 0) AS hidden_mpi_share
FROM work;

-- What profiling cost the rank that it cost most. docs/performance.md has the figure for each
-- call, with the agent's share. The time for counters was measured.
CREATE VIEW overhead AS
SELECT max(cost_ns)::BIGINT AS overhead_ns FROM (
    SELECT sum(cost_ns) AS cost_ns FROM (
        SELECT rank, 120 * calls AS cost_ns FROM stored.mpi_totals
        UNION ALL SELECT rank, 120 * count FROM stored.nvtx_totals
        UNION ALL SELECT rank, 120 * calls FROM stored.openacc_totals
        UNION ALL SELECT rank, 1400 * calls FROM stored.cuda_call_totals
        UNION ALL SELECT rank, coalesce(counters_ns, 0) FROM stored.processes
    ) GROUP BY rank
);
