-- All that a timeline shows. Rows with one `link` are a host call and the work that it started.

CREATE OR REPLACE VIEW timeline AS
WITH on_host AS (
    SELECT rank, process, 'MPI' AS track, thread, 0 AS depth, start_ns, duration_ns,
        events.function AS name, place AS detail, NULL::BIGINT AS link
    FROM stored.mpi_events AS events LEFT JOIN site_names USING (rank, process, site)
    WHERE first_of_call
    UNION ALL
    SELECT rank, process, 'MPI', thread, 0, from_ns, to_ns - from_ns, 'Polling loop', NULL, NULL
    FROM polling_loops JOIN mpi_processes USING (rank)
    UNION ALL
    SELECT rank, process, 'MPI', thread, 0, calls.start_ns, end_ns - calls.start_ns, function,
        'unfinished', NULL
    FROM stored.open_calls AS calls JOIN stored.ranks USING (rank) WHERE end_ns > calls.start_ns
    UNION ALL
    SELECT rank, process, 'NVTX', thread, depth, start_ns, duration_ns, name,
        nullif(domain, ''), NULL
    FROM stored.nvtx_ranges
    UNION ALL
    SELECT rank, process, 'OpenACC', thread, 0, start_ns, duration_ns, kind || ' region',
        coalesce(parse_filename(file) || ':' || line, first_kernel), NULL
    FROM stored.openacc_regions JOIN stored.openacc_totals USING (rank, process, region)
    UNION ALL
    SELECT rank, process, 'CUDA calls', thread, 0, start_ns, duration_ns,
        function, NULL, correlation
    FROM stored.cuda_calls
), on_gpu AS (
    SELECT rank, process, device, stream, start_ns, duration_ns, label AS name, correlation
    FROM stored.kernel_launches JOIN stored.kernel_names USING (kernel)
    UNION ALL
    SELECT rank, process, device, stream, start_ns, duration_ns, 'Copy: ' || kind, correlation
    FROM stored.gpu_copies
)
SELECT * FROM on_host WHERE duration_ns IS NOT NULL
UNION ALL
SELECT rank, process, 'GPU', stream, device, start_ns, duration_ns, name, NULL, correlation
FROM on_gpu
WHERE duration_ns IS NOT NULL;
