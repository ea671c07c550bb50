-- The JSON report's tables about GPUs and their work. A value that was not measured is null.

CREATE VIEW gpu_unseen AS
SELECT rank FROM stored.processes WHERE cuda_state IN ('unavailable', 'conflict')
UNION SELECT rank FROM stored.ranks WHERE getvariable('no_gpu');

CREATE VIEW kernels AS
WITH shapes AS (
    SELECT rank, kernel, [grid_x, grid_y, grid_z] AS grid, [block_x, block_y, block_z] AS block,
        if(is_traced, registers, NULL) AS registers,
        if(is_traced, static_shared_bytes, NULL) AS static_shared_bytes,
        if(is_traced, dynamic_shared_bytes, NULL) AS dynamic_shared_bytes
    FROM (SELECT *, measured IS NOT true AND NOT getvariable('counters_only') AS is_traced
          FROM stored.kernel_launches) AS launches
    GROUP BY rank, kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, is_traced,
        launches.registers, launches.static_shared_bytes, launches.dynamic_shared_bytes
    -- A kernel launched in several shapes shows the one that took the most time.
    QUALIFY row_number() OVER (
        PARTITION BY rank, kernel
        ORDER BY sum(duration_ns) DESC NULLS LAST, count(*) DESC, grid, block,
            dynamic_shared_bytes) = 1
)
SELECT rank, name, demangled, mangled, label, routine, line, launches, selected,
    if(getvariable('counters_only'), selected * mean_ns, selected_ns) AS selected_ns,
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
    END AS counters_note, mean_ns, longest_ns
FROM kernel_times LEFT JOIN stored.kernel_names USING (kernel)
    LEFT JOIN shapes USING (rank, kernel) LEFT JOIN selection USING (rank, kernel)
    LEFT JOIN kernel_counters USING (rank, kernel) LEFT JOIN counter_gaps USING (rank, kernel)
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
    sum(total_ns)::BIGINT AS total_ns,
    1e9 * sum(bytes) * sum(count - untimed) / sum(count) / nullif(sum(total_ns), 0) AS bytes_per_s
FROM stored.copy_totals GROUP BY rank, kind
ORDER BY rank, kind;

CREATE VIEW cuda AS
SELECT rank, function, sum(calls)::BIGINT AS calls, sum(total_ns)::BIGINT AS total_ns
FROM stored.cuda_call_totals GROUP BY rank, function
ORDER BY rank, function;

CREATE VIEW nvtx AS
WITH totals AS (
    SELECT rank, operation_of(name) AS name, domain, sum(count)::BIGINT AS count,
        sum(total_ns)::BIGINT AS total_ns, sum(mpi_ns)::BIGINT AS mpi_ns
    FROM stored.nvtx_totals GROUP BY ALL
), untraced AS (
    SELECT rank, true AS untraced FROM (FROM gpu_unseen UNION FROM partly_traced
        UNION SELECT rank FROM stored.ranks WHERE getvariable('counters_only'))
)
SELECT rank, name, nullif(domain, '') AS domain, count, total_ns,
    CASE WHEN untraced IS NULL THEN coalesce(gpu_ns, 0) END AS gpu_ns, mpi_ns
FROM totals LEFT JOIN nvtx_gpu_time USING (rank, name, domain) LEFT JOIN untraced USING (rank)
ORDER BY rank, total_ns DESC, name, domain;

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
    CASE WHEN NOT getvariable('counters_only')
         THEN least(coalesce(device_time.busy_ns, 0), wall_ns) END AS busy_ns,
    CASE WHEN NOT getvariable('counters_only')
         THEN greatest(wall_ns - coalesce(device_time.busy_ns, 0), 0) END AS idle_ns
FROM known LEFT JOIN users USING (uuid) LEFT JOIN device_time USING (uuid)
ORDER BY host, users.ranks, uuid;
