-- One view for each table of the JSON report. A value that was not measured is null.

CREATE VIEW gpu_unseen AS
SELECT rank FROM stored.processes WHERE cuda_state IN ('unavailable', 'conflict')
UNION SELECT rank FROM stored.ranks WHERE getvariable('no_gpu');

-- Only ranks whose calls were traced can have waits.
CREATE VIEW analysed_ranks AS SELECT rank FROM mpi_processes WHERE events > 0;

-- The wait of a polling loop may exceed the time inside its polls.
CREATE VIEW site_totals AS
SELECT totals.*, file, line, name, CASE WHEN rank IN (FROM analysed_ranks)
    THEN least(coalesce(wait_ns, 0), totals.total_ns) END AS wait_ns
FROM stored.mpi_totals AS totals JOIN site_names USING (rank, process, site) LEFT JOIN (
    SELECT rank, process, site, sum(total_ns) AS wait_ns FROM blame JOIN mpi_processes USING (rank)
    GROUP BY ALL
) USING (rank, process, site);

CREATE VIEW waits AS
SELECT rank, caused_by, function, pattern::VARCHAR AS pattern, sum(total_ns)::BIGINT AS total_ns
FROM blame JOIN mpi_processes USING (rank) JOIN site_names USING (rank, process, site)
GROUP BY rank, caused_by, function, pattern ORDER BY total_ns DESC, rank, caused_by, function, pattern;

-- Nothing can be waited for in MPI_Init, as far as the analysis sees.
CREATE VIEW wait_coverage AS
WITH whole AS (
    SELECT sum(total_ns) AS total_ns FROM stored.mpi_totals WHERE function NOT LIKE 'MPI_Init%'
), partial AS (
    SELECT rank FROM stored.processes JOIN stored.ranks USING (rank)
    WHERE events_dropped > 0 OR NOT traced OR truncated_ns IS NOT NULL OR getvariable('has_window')
), untraced AS (
    SELECT sum(total_ns) AS total_ns FROM (
        SELECT rank, function, total_ns FROM stored.mpi_totals
        UNION ALL SELECT rank, function, -duration_ns FROM stored.mpi_events WHERE first_of_call
        UNION ALL SELECT rank, function, -inside_ns FROM stored.mpi_polls
    ) WHERE rank IN (FROM partial) AND function NOT LIKE 'MPI_Init%'
)
SELECT CASE WHEN (SELECT count(*) FROM mpi_processes) > 1 THEN least(1, greatest(0, 1 - (
        coalesce(untraced.total_ns, 0)
        + (SELECT coalesce(sum(total_ns), 0) FROM direct_waits WHERE cause IS NULL)
    ) / greatest(whole.total_ns, 1))) END AS share,
    EXISTS (FROM mpi_processes WHERE error_ns IS NULL) AS unaligned
FROM whole, untraced;

CREATE VIEW mpi AS
SELECT rank, function, sum(calls)::BIGINT AS calls, sum(bytes_sent)::BIGINT AS bytes_sent,
    sum(bytes_read)::BIGINT AS bytes_read, sum(total_ns)::BIGINT AS total_ns,
    sum(wait_ns)::BIGINT AS wait_ns, (sum(total_ns) - sum(wait_ns))::BIGINT AS transfer_ns
FROM site_totals GROUP BY rank, function HAVING sum(calls) > 0
ORDER BY rank, function;

CREATE VIEW sites AS
SELECT function, file, line, name AS symbol, module, sum(calls)::BIGINT AS calls,
    sum(total_ns)::BIGINT AS total_ns, sum(wait_ns)::BIGINT AS wait_ns
FROM site_totals GROUP BY function, file, line, name, module HAVING sum(calls) > 0
ORDER BY total_ns DESC, function, module, file, line, name;

CREATE VIEW traffic AS
SELECT rank AS source, peer AS destination, sum(messages)::BIGINT AS messages,
    sum(bytes)::BIGINT AS bytes
FROM stored.peer_totals GROUP BY rank, peer
ORDER BY source, destination;

CREATE VIEW kernels AS
WITH totals AS (
    SELECT rank, kernel, sum(launches)::BIGINT AS launches, sum(untimed)::BIGINT AS untimed,
        sum(measured)::BIGINT AS measured, sum(total_ns)::BIGINT AS total_ns
    FROM stored.kernel_totals GROUP BY rank, kernel
), shapes AS (
    SELECT rank, kernel, [grid_x, grid_y, grid_z] AS grid, [block_x, block_y, block_z] AS block,
        if(measured, NULL, registers) AS registers,
        if(measured, NULL, static_shared_bytes) AS static_shared_bytes,
        if(measured, NULL, dynamic_shared_bytes) AS dynamic_shared_bytes
    FROM stored.kernel_launches AS launches
    GROUP BY rank, kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, measured,
        launches.registers, launches.static_shared_bytes, launches.dynamic_shared_bytes
    -- A kernel launched in several shapes shows the one that took the most time.
    QUALIFY row_number() OVER (
        PARTITION BY rank, kernel
        ORDER BY sum(duration_ns) DESC NULLS LAST, grid, block, dynamic_shared_bytes) = 1
)
SELECT rank, name, demangled, mangled, label, routine, line, launches, selected, selected_ns,
    untimed, measured, total_ns, grid, block, registers, static_shared_bytes, dynamic_shared_bytes,
    sm_percent, memory_percent, dram_percent, occupancy_percent,
    {'fp64': amounts['fp64'], 'fp32': amounts['fp32'], 'fp16': amounts['fp16'],
     'tensor': amounts['tensor']} AS flops,
    amounts['dram'] AS dram_bytes, amounts['l2'] AS l2_bytes, amounts['l1'] AS l1_bytes,
    precision, intensity, roof_percent, bound, advice, counters_shared,
    CASE WHEN counters_note IS NOT NULL THEN counters_note
         WHEN NOT getvariable('reads_counters') THEN 'no counters were asked for'
         WHEN bound IS NULL AND NOT getvariable('has_set') THEN 'SM % and Memory % need --set'
         WHEN bound IS NULL THEN 'this GPU gave no value for SM % or Memory %'
    END AS counters_note
FROM totals LEFT JOIN stored.kernel_names USING (kernel) LEFT JOIN shapes USING (rank, kernel)
    LEFT JOIN selection USING (rank, kernel) LEFT JOIN kernel_counters USING (rank, kernel)
    LEFT JOIN counter_gaps USING (rank, kernel)
ORDER BY rank, total_ns DESC, mangled;

CREATE VIEW roofline AS
SELECT rank, label, mangled, roofs.* EXCLUDE (rank, kernel)
FROM roofs JOIN stored.kernel_names USING (kernel)
ORDER BY rank, label, mangled, precision, level;

CREATE VIEW counters AS
SELECT rank, label, mangled, metric, value,
    shared AND regexp_matches(metric, '^(dram|lts|gpu__dram|gpu__compute_memory)_') AS shared
FROM believed JOIN stored.kernel_names USING (kernel)
ORDER BY rank, label, mangled, metric;

CREATE VIEW openacc AS
WITH work AS (
    SELECT rank, process, region, list(DISTINCT label) FILTER (label IS NOT NULL) AS labels,
        count(kernel) AS launches, count(*) - count(kernel) AS copies, sum(duration_ns) AS gpu_ns,
        sum(queued_ns) AS queued_ns
    FROM openacc_work LEFT JOIN stored.kernel_names USING (kernel) GROUP BY rank, process, region
)
SELECT rank, kind, file, line, function, first_kernel, sum(calls)::BIGINT AS calls,
    sum(async_calls)::BIGINT AS async_calls, sum(total_ns)::BIGINT AS total_ns,
    list_sort(list_distinct(flatten(list(labels)))) AS kernels, sum(launches)::BIGINT AS launches,
    sum(copies)::BIGINT AS copies, sum(gpu_ns)::BIGINT AS gpu_ns,
    sum(queued_ns)::BIGINT AS queued_ns
FROM stored.openacc_totals LEFT JOIN work USING (rank, process, region)
GROUP BY rank, kind, file, line, function, first_kernel
ORDER BY rank, total_ns DESC, kind, file, line;

CREATE VIEW copies AS
SELECT rank, kind, sum(count)::BIGINT AS count, sum(bytes)::BIGINT AS bytes,
    sum(total_ns)::BIGINT AS total_ns
FROM stored.copy_totals GROUP BY rank, kind
ORDER BY rank, kind;

CREATE VIEW cuda AS
SELECT rank, function, sum(calls)::BIGINT AS calls, sum(total_ns)::BIGINT AS total_ns
FROM stored.cuda_call_totals GROUP BY rank, function
ORDER BY rank, function;

CREATE VIEW nvtx AS
WITH totals AS (
    SELECT rank, name, domain, sum(count)::BIGINT AS count, sum(total_ns)::BIGINT AS total_ns,
        sum(mpi_ns)::BIGINT AS mpi_ns
    FROM stored.nvtx_totals GROUP BY rank, name, domain
), untraced AS (
    SELECT rank, true AS untraced FROM (FROM gpu_unseen UNION FROM partly_traced)
)
SELECT rank, name, nullif(domain, '') AS domain, count, total_ns,
    CASE WHEN untraced IS NULL THEN coalesce(gpu_ns, 0) END AS gpu_ns, mpi_ns
FROM totals LEFT JOIN nvtx_gpu_time USING (rank, name, domain) LEFT JOIN untraced USING (rank)
ORDER BY rank, total_ns DESC, name, domain;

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

CREATE VIEW gpus AS
WITH offered AS (
    SELECT rank, uuid, name FROM stored.devices
    UNION SELECT rank, unnest(offered_gpus), NULL FROM stored.ranks
), known AS (
    SELECT uuid, min(name) AS name, min(host) AS host, max(end_ns) - min(start_ns) AS wall_ns
    FROM offered JOIN stored.ranks USING (rank) GROUP BY uuid
), users AS (
    SELECT uuid, list_sort(list(DISTINCT rank)) AS ranks FROM used_devices GROUP BY uuid
)
SELECT host, uuid, name, coalesce(users.ranks, []) AS ranks,
    least(coalesce(device_time.busy_ns, 0), wall_ns) AS busy_ns,
    greatest(wall_ns - coalesce(device_time.busy_ns, 0), 0) AS idle_ns
FROM known LEFT JOIN users USING (uuid) LEFT JOIN device_time USING (uuid)
ORDER BY host, users.ranks, uuid;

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
