-- The JSON report's tables about MPI. A value that was not measured is null.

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
GROUP BY rank, caused_by, function, pattern
ORDER BY total_ns DESC, rank, caused_by, function, pattern;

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
