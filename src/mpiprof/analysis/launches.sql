-- Host calls, the GPU work that they started, and the OpenACC regions that made them.

CREATE VIEW started_work AS
SELECT rank, process, thread, correlation, kernel, calls.start_ns + calls.duration_ns // 2 AS at_ns,
    work.start_ns, work.duration_ns,
    greatest(work.start_ns - calls.start_ns - calls.duration_ns, 0) AS queued_ns
FROM gpu_work AS work JOIN stored.cuda_calls AS calls USING (rank, process, correlation)
WHERE calls.start_ns IS NOT NULL;

CREATE VIEW openacc_work AS
SELECT * FROM started_work ASOF JOIN (
    SELECT rank, process, thread, region, start_ns AS at_ns, start_ns AS region_start_ns,
        start_ns + duration_ns AS region_end_ns
    FROM stored.openacc_regions
) USING (rank, process, thread, at_ns)
WHERE at_ns <= region_end_ns;
