-- The one wait of each call of the ranks $first to $last: until the last that it depended on came.

CREATE OR REPLACE TEMP TABLE waiting_calls AS
WITH bounded AS (
    SELECT dependencies.*,
        CASE WHEN until_ns IS NULL THEN NULL WHEN own.clock IS NOT DISTINCT FROM other.clock THEN 0
             ELSE own.error_ns + other.error_ns END AS bound_ns,
        -- Who came after the call had ended was not waited for. On a tie, the later pattern wins.
        CASE WHEN until_ns <= end_ns + bound_ns + 1000 THEN 8 * until_ns + enum_code(pattern) END
            AS lateness
    FROM dependencies LEFT JOIN rank_clocks AS own USING (rank)
        LEFT JOIN rank_clocks AS other ON other.rank = cause
    WHERE dependencies.rank BETWEEN $first AND $last
), calls AS (
    SELECT rank, thread, start_ns, end_ns, site, polled, bool_or(bound_ns IS NULL) AS is_unmatched,
        max(bound_ns) AS bound_ns, arg_max(cause, then_lowest(lateness, cause)) AS cause,
        arg_max(pattern, lateness) AS pattern, least(max(lateness) // 8, end_ns) AS to_ns
    FROM bounded GROUP BY rank, thread, start_ns, end_ns, site, polled
), timed AS (
    SELECT *, start_ns AS from_ns, 1.0::DOUBLE AS weight FROM calls WHERE NOT polled
    UNION ALL
    SELECT calls.*, if(follows, loop.from_ns, start_ns), if(follows, loop.weight, 1)
    FROM (FROM calls WHERE polled) AS calls ASOF LEFT JOIN (
        SELECT *, mpi_ns / greatest(to_ns - from_ns, 1) AS weight,
            to_ns + greatest(1e5, 10 * (to_ns - from_ns) / polls) AS next_poll_by_ns
        FROM polling_loops WHERE rank BETWEEN $first AND $last
    ) AS loop ON calls.rank = loop.rank AND calls.thread = loop.thread AND start_ns >= loop.to_ns,
    LATERAL (SELECT start_ns <= next_poll_by_ns
        OR loop.to_ns - loop.from_ns > start_ns - loop.to_ns AS follows)
)
SELECT rank, if(is_unmatched, NULL, cause) AS cause, site, pattern, from_ns, to_ns,
    (weight * (if(is_unmatched, end_ns, to_ns) - from_ns))::BIGINT AS length_ns
FROM timed WHERE is_unmatched OR (cause IS NOT NULL AND to_ns - from_ns > bound_ns + 1000);

-- A rank that is stopped does not wait. A stop's ends are known only roughly.
UPDATE waiting_calls SET length_ns = greatest(length_ns - stops.duration_ns, 0)
FROM stored.stops WHERE stops.rank = waiting_calls.rank
    AND start_ns + duration_ns // 2 BETWEEN from_ns AND to_ns AND 2 * length_ns > duration_ns;

INSERT INTO direct_waits
SELECT rank, cause, site, pattern, count(*), sum(length_ns) FROM waiting_calls GROUP BY ALL;

INSERT INTO single_waits FROM waiting_calls
WHERE cause IS NOT NULL AND (to_ns // $slice_ns % $stride = 0 OR length_ns >= $long_ns);

DROP TABLE waiting_calls;
