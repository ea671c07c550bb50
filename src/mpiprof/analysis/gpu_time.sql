-- Where the GPU's time went, from the trace. Sums of durations are in the totals instead.

-- Where the trace is partial, its busy time is scaled up to the exact totals.
CREATE MACRO scaled_up(busy_ns, traced_ns, exact_ns) AS
coalesce(busy_ns * (exact_ns / nullif(traced_ns, 0)), exact_ns)::BIGINT;

CREATE VIEW gpu_work AS
SELECT rank, process, device, correlation, kernel, start_ns, duration_ns FROM stored.kernel_launches
WHERE duration_ns IS NOT NULL
UNION ALL
SELECT rank, process, device, correlation, NULL, start_ns, duration_ns FROM stored.gpu_copies
WHERE duration_ns IS NOT NULL;

-- The stretches in which each owner had any work running, so that overlapping work counts once.
CREATE MACRO busy_stretches(work) AS TABLE
WITH ordered AS (
    SELECT owner, start_ns, start_ns + duration_ns AS end_ns,
        max(start_ns + duration_ns) OVER earlier AS covered_ns
    FROM query_table(work)
    WINDOW earlier AS (PARTITION BY owner ORDER BY start_ns, duration_ns
                       ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT owner, greatest(start_ns, covered_ns) AS from_ns, end_ns - from_ns AS length_ns
FROM ordered WHERE length_ns > 0;

CREATE VIEW work_by_rank AS SELECT rank AS owner, start_ns, duration_ns FROM gpu_work;

CREATE TEMP TABLE gpu_busy AS
SELECT owner AS rank, from_ns, length_ns,
    sum(length_ns) OVER (PARTITION BY owner ORDER BY from_ns) - length_ns AS busy_before_ns
FROM busy_stretches('work_by_rank');

CREATE VIEW gpu_totals AS
SELECT rank, process, device, launches - untimed - measured AS timed, total_ns
FROM stored.kernel_totals
UNION ALL SELECT rank, process, device, count - untimed, total_ns FROM stored.copy_totals;

CREATE VIEW used_devices AS
SELECT * FROM stored.devices SEMI JOIN gpu_totals USING (rank, process, device);

-- A GPU's own busy time. Where ranks share one, a gap in one rank's work need not be idle time.
CREATE VIEW work_by_gpu AS
SELECT uuid AS owner, start_ns, duration_ns
FROM gpu_work JOIN stored.devices USING (rank, process, device);

CREATE VIEW device_time AS
WITH exact AS (
    SELECT uuid AS owner, sum(total_ns) AS exact_ns
    FROM gpu_totals JOIN stored.devices USING (rank, process, device) GROUP BY uuid
), traced AS (
    SELECT owner, sum(duration_ns) AS traced_ns FROM work_by_gpu GROUP BY owner
), busy AS (
    SELECT owner, sum(length_ns) AS busy_ns FROM busy_stretches('work_by_gpu') GROUP BY owner
)
SELECT owner AS uuid, scaled_up(busy_ns, traced_ns, exact_ns) AS busy_ns
FROM exact LEFT JOIN traced USING (owner) LEFT JOIN busy USING (owner);

-- The part of the MPI time during which the GPU was busy too. A call's share is the busy time up
-- to its end less that up to its start. A polling loop counts by its share of MPI time.
CREATE VIEW mpi_during_gpu AS
WITH calls AS (
    SELECT rank, start_ns, duration_ns, 1.0::DOUBLE AS weight FROM stored.mpi_events
    WHERE first_of_call
    UNION ALL
    SELECT rank, from_ns, to_ns - from_ns, mpi_ns / (to_ns - from_ns) FROM polling_loops
    WHERE to_ns > from_ns
), edges AS (
    SELECT rank, unnest([start_ns, start_ns + duration_ns]) AS at_ns,
        unnest([-weight, weight]) AS sign
    FROM calls SEMI JOIN gpu_busy USING (rank)
)
SELECT edges.rank, fsum(sign * (busy_before_ns + least(at_ns - from_ns, length_ns))) AS overlap_ns
FROM edges ASOF JOIN gpu_busy ON edges.rank = gpu_busy.rank AND at_ns >= from_ns
GROUP BY edges.rank;

CREATE VIEW gpu_time AS
WITH exact AS (
    SELECT rank, sum(total_ns) AS exact_ns
    FROM gpu_totals GROUP BY rank
), traced AS (
    SELECT rank, sum(duration_ns) AS traced_ns FROM gpu_work GROUP BY rank
), busy AS (
    SELECT rank, sum(length_ns) AS busy_ns FROM gpu_busy GROUP BY rank
)
SELECT rank,
    scaled_up(busy_ns, traced_ns, exact_ns) AS gpu_ns,
    coalesce(overlap_ns, 0)::BIGINT AS overlap_ns
FROM exact LEFT JOIN traced USING (rank) LEFT JOIN busy USING (rank)
    LEFT JOIN mpi_during_gpu USING (rank);

-- An operation may be open inside itself, and its work must count once.
CREATE VIEW ranges_by_operation AS
SELECT {'rank': rank, 'process': process, 'thread': coalesce(thread, -1),
        'name': operation_of(name), 'domain': domain} AS owner, start_ns, duration_ns
FROM stored.nvtx_ranges SEMI JOIN gpu_totals USING (rank);

-- The GPU work launched inside each NVTX range, whenever it ran: that launched by the range's end
-- less that launched by its start. A start/end range covers every thread, here thread -1.
CREATE VIEW nvtx_gpu_time AS
WITH started AS (
    SELECT rank, process, correlation, sum(duration_ns) AS work_ns FROM gpu_work GROUP BY ALL
), launches AS (
    -- The middle of the call, since CUPTI's clock is aligned to ours only to about a microsecond.
    SELECT rank, process, unnest([thread, -1]) AS thread,
        start_ns + duration_ns // 2 AS at_ns, work_ns
    FROM stored.cuda_calls JOIN started USING (rank, process, correlation)
    WHERE start_ns IS NOT NULL
), so_far AS (
    SELECT rank, process, thread, at_ns,
        sum(work_ns) OVER (PARTITION BY rank, process, thread ORDER BY at_ns) AS launched_ns
    FROM launches
), edges AS (
    SELECT owner.*, unnest([from_ns, from_ns + length_ns]) AS at_ns, unnest([-1, 1]) AS sign
    FROM busy_stretches('ranges_by_operation')
)
SELECT rank, name, domain, sum(sign * launched_ns)::BIGINT AS gpu_ns
FROM edges ASOF JOIN so_far USING (rank, process, thread, at_ns)
GROUP BY ALL;

-- The ranks whose trace lacks some of the GPU work, launch calls or ranges that the totals count.
CREATE VIEW partly_traced AS
WITH counted AS (
    SELECT rank, timed AS events FROM gpu_totals
    UNION ALL SELECT rank, calls FROM stored.cuda_call_totals
    UNION ALL SELECT rank, count FROM stored.nvtx_totals
    UNION ALL SELECT rank, -count(*) FROM gpu_work GROUP BY rank
    UNION ALL SELECT rank, -count(*) FROM stored.cuda_calls GROUP BY rank
    UNION ALL SELECT rank, -count(*) FROM stored.nvtx_ranges GROUP BY rank
)
SELECT rank FROM counted SEMI JOIN gpu_totals USING (rank) GROUP BY rank HAVING sum(events) > 0;
