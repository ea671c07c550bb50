-- What matching operations across ranks starts from, and what it gives.

-- A key for arg_max. Of ranks that come at one time, the order of rows must not choose the cause.
CREATE MACRO then_lowest(value, rank) AS value::HUGEINT * 2147483648 - rank;

CREATE TEMP TABLE mpi_processes AS
SELECT rank, arg_max(process, (events, -process::BIGINT)) AS process, max(events) AS events,
    any_value(clock) AS clock, any_value(clock_error_ns) AS error_ns
FROM stored.processes JOIN stored.ranks USING (rank)
WHERE mpi_state IN ('recorded', 'unreachable') AND claimed_rank IS NULL GROUP BY rank;

CREATE TEMP TABLE other_mpi_processes AS
SELECT rank, process FROM stored.processes ANTI JOIN mpi_processes USING (rank, process)
WHERE mpi_state IN ('recorded', 'unreachable');

CREATE TEMP TABLE mpi_starters AS
SELECT DISTINCT rank FROM stored.mpi_totals WHERE function SIMILAR TO 'MPI_(Init|Session).*';

-- These let the common cases skip work for each event.
SET VARIABLE functions = (
    SELECT coalesce(string_agg(DISTINCT function), '') FROM stored.mpi_totals);
CREATE MACRO has_called(pattern) AS regexp_matches(getvariable('functions'), pattern);

CREATE VIEW operations AS
SELECT rank, thread, site, start_ns, start_ns + duration_ns AS end_ns, action, communicator, peer,
    tag, number, ordinal, reach,
    stage IN ('whole', 'started') AS begins, stage IN ('whole', 'completed') AS ends,
    -- The match that ends a polling loop has been waited for since the loop began.
    has_called('Test|Im?probe') AND function IN (
        'MPI_Test', 'MPI_Testall', 'MPI_Testany', 'MPI_Testsome', 'MPI_Iprobe', 'MPI_Improbe')
        AS polled,
    has_called('[Mm]probe') AND function IN ('MPI_Mprobe', 'MPI_Improbe') AS is_matched_probe
FROM stored.mpi_events ANTI JOIN other_mpi_processes USING (rank, process);

CREATE TYPE wait_pattern AS ENUM (
    'late_receiver', 'wait_at_collective', 'early_root', 'late_root', 'late_sender');

-- A call could not end before `cause` had come, at `until_ns`. With no cause it is unmatched.
CREATE TEMP TABLE dependencies (
    rank INTEGER, thread INTEGER, site INTEGER, start_ns BIGINT, end_ns BIGINT, polled BOOLEAN,
    cause INTEGER, until_ns BIGINT, pattern wait_pattern);

CREATE MACRO may_have_waited(rank, start_ns, polled, cause, until_ns) AS
until_ns IS NULL OR (cause != rank AND (polled OR until_ns > start_ns + 1000));
