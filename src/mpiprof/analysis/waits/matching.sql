-- What matching operations across ranks starts from, and what it gives.

CREATE TEMP TABLE mpi_processes AS
SELECT rank, arg_max(process, events) AS process, max(events) AS events, any_value(clock) AS clock,
    any_value(clock_error_ns) AS error_ns
FROM stored.processes JOIN stored.ranks USING (rank) WHERE mpi_state = 'recorded' GROUP BY rank;

CREATE TEMP TABLE mpi_starters AS
SELECT DISTINCT rank FROM stored.mpi_totals WHERE function SIMILAR TO 'MPI_(Init|Session).*';

CREATE VIEW operations AS
SELECT rank, thread, site, start_ns, start_ns + duration_ns AS end_ns, action, communicator, peer,
    tag, number, ordinal, reach, bytes,
    stage IN ('whole', 'started') AS begins, stage IN ('whole', 'completed') AS ends,
    -- The match that ends a polling loop has been waited for since the loop began.
    function IN ('MPI_Test', 'MPI_Testall', 'MPI_Testany', 'MPI_Testsome', 'MPI_Iprobe', 'MPI_Improbe')
        AS polled,
    function IN ('MPI_Mprobe', 'MPI_Improbe') AS is_matched_probe, stage = 'cancelled' AS cancelled
FROM stored.mpi_events SEMI JOIN mpi_processes USING (rank, process);

CREATE TYPE wait_pattern AS ENUM (
    'late_receiver', 'wait_at_collective', 'early_root', 'late_root', 'late_sender');

-- A call could not end before `cause` had come, at `until_ns`. With no cause it is unmatched.
CREATE TEMP TABLE dependencies (
    rank INTEGER, thread INTEGER, site INTEGER, start_ns BIGINT, end_ns BIGINT, polled BOOLEAN,
    cause INTEGER, until_ns BIGINT, pattern wait_pattern);

CREATE MACRO may_have_waited(rank, start_ns, polled, cause, until_ns) AS
until_ns IS NULL OR (cause != rank AND (polled OR until_ns > start_ns + 1000));

-- Receives that the process could not place itself, as after a wildcard. They count in the order
-- of posting, and none after a gap in that order can be placed.
CREATE MACRO placed_receives(first_rank, last_rank) AS TABLE
WITH receives AS NOT MATERIALIZED (
    FROM operations WHERE action = 'receive' AND rank BETWEEN first_rank AND last_rank
), irregular AS MATERIALIZED (
    SELECT DISTINCT rank, communicator FROM receives WHERE ordinal IS NULL
), places AS (
    SELECT rank, communicator, number, peer, tag,
        CASE WHEN cancelled THEN NULL WHEN ordinal IS NOT NULL THEN ordinal
             WHEN number = row_number() OVER (PARTITION BY rank, communicator ORDER BY number)
             THEN row_number() OVER (
                 PARTITION BY rank, communicator, peer, tag, cancelled ORDER BY number)
        END AS ordinal, cancelled AS was_cancelled
    FROM receives SEMI JOIN irregular USING (rank, communicator) WHERE ends OR cancelled
)
FROM receives ANTI JOIN irregular USING (rank, communicator)
UNION ALL
SELECT receives.* REPLACE (places.peer AS peer, places.tag AS tag, places.ordinal AS ordinal)
FROM receives SEMI JOIN irregular USING (rank, communicator)
    LEFT JOIN places USING (rank, communicator, number)
WHERE was_cancelled IS NOT true;

CREATE MACRO sends_to(first_rank, last_rank) AS TABLE
FROM operations WHERE action = 'send' AND peer BETWEEN first_rank AND last_rank;

CREATE MACRO messages_to(first_rank, last_rank) AS TABLE
SELECT sends.rank AS source, sends.thread AS source_thread, sends.start_ns AS sent_ns,
    receives.rank AS destination, receives.thread AS destination_thread,
    receives.start_ns AS receiving_ns, receives.end_ns AS received_ns, sends.tag, sends.bytes
FROM placed_receives(first_rank, last_rank) AS receives JOIN sends_to(first_rank, last_rank) AS sends
    ON (sends.communicator, sends.rank, sends.peer, sends.tag, sends.number)
        = (receives.communicator, receives.peer, receives.rank, receives.tag, receives.ordinal)
WHERE sends.begins AND receives.ends AND receives.ordinal IS NOT NULL;
