-- The tables that finding the waits fills.

-- A loop may poll from several sites. One that spends a quarter of its time in the polls is taken
-- to be spinning, and all of it counts as MPI time. Otherwise only the polls themselves do.
CREATE TEMP TABLE polling_loops AS
WITH runs AS (
    SELECT *, start_ns > coalesce(max(start_ns + duration_ns) OVER earlier, -1) AS is_first
    FROM stored.mpi_polls
    WINDOW earlier AS (PARTITION BY rank, process, thread ORDER BY start_ns
                       ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT rank, thread, min(start_ns) AS from_ns, max(start_ns + duration_ns) AS to_ns,
    sum(calls)::BIGINT AS polls, sum(inside_ns)::BIGINT AS in_polls_ns,
    if(4 * in_polls_ns >= to_ns - from_ns, to_ns - from_ns, in_polls_ns) AS mpi_ns
FROM (SELECT *, sum(is_first::INTEGER) OVER (
          PARTITION BY rank, process, thread ORDER BY start_ns) AS loop
      FROM runs)
GROUP BY rank, process, thread, loop;

-- Empty if all share one, which spares two joins.
CREATE TEMP TABLE rank_clocks AS
FROM mpi_processes WHERE (SELECT count(DISTINCT clock) FROM mpi_processes) > 1;

-- By the rank that each call depended on. With no cause, the time is that of unmatched calls.
CREATE TEMP TABLE direct_waits (
    rank INTEGER, cause INTEGER, site INTEGER, pattern wait_pattern, calls BIGINT, total_ns BIGINT);

-- Single waits, whose chains are followed. A cause of -1 is mpiprof's own pass of the counters.
CREATE TEMP TABLE single_waits (
    rank INTEGER, cause INTEGER, site INTEGER, pattern wait_pattern, from_ns BIGINT, to_ns BIGINT,
    length_ns BIGINT);

-- By the rank that started each chain.
CREATE TEMP TABLE blame (
    rank INTEGER, caused_by INTEGER, site INTEGER, pattern wait_pattern, total_ns BIGINT);

-- The stretches in which a rank fell behind by its own doing.
CREATE TEMP TABLE delays (
    owner INTEGER, victim INTEGER, start_ns BIGINT, duration_ns BIGINT, own_ns BIGINT);
