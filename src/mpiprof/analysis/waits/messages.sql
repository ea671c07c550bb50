-- Whom both ends of each message to the ranks $first to $last depended on.

CREATE OR REPLACE TEMP TABLE receives AS
SELECT rank, thread, site, start_ns, end_ns, polled, begins, ends OR is_matched_probe AS blocks,
    communicator, peer, tag, ordinal
FROM placed_receives($first, $last);

CREATE OR REPLACE TEMP TABLE sends AS
SELECT rank, thread, site, start_ns, end_ns, polled, begins, ends, communicator, peer, tag, number
FROM sends_to($first, $last);

INSERT INTO dependencies
WITH probes AS (
    -- A probe sees the message that the next such receive takes.
    SELECT probe.rank, probe.thread, probe.site, probe.start_ns, probe.end_ns, probe.polled,
        probe.communicator, probe.peer, probe.tag, taker.ordinal
    FROM (FROM operations WHERE action = 'probe' AND rank BETWEEN $first AND $last) AS probe
    ASOF LEFT JOIN (
        FROM receives WHERE begins AND rank IN (
            SELECT rank FROM stored.mpi_totals WHERE function IN ('MPI_Probe', 'MPI_Iprobe'))
    ) AS taker
        ON probe.rank = taker.rank AND probe.communicator = taker.communicator
            AND probe.peer = taker.peer AND probe.tag = taker.tag AND probe.end_ns <= taker.start_ns
)
SELECT rank, thread, site, start_ns, end_ns, polled, peer, until_ns, 'late_sender'
FROM (SELECT * EXCLUDE (begins, blocks) FROM receives WHERE blocks UNION ALL FROM probes)
    LEFT JOIN (SELECT communicator, peer AS rank, rank AS peer, tag, number AS ordinal,
                   start_ns AS until_ns FROM sends WHERE begins)
    USING (communicator, rank, peer, tag, ordinal)
WHERE may_have_waited(rank, start_ns, polled, peer, until_ns);

-- Most sends end before their receive is posted, and so have not waited for it.
INSERT INTO dependencies
SELECT rank, thread, site, start_ns, end_ns, polled, peer, until_ns, 'late_receiver'
FROM sends LEFT JOIN (
    SELECT communicator, peer AS rank, rank AS peer, tag, ordinal AS number, start_ns AS until_ns
    FROM receives WHERE begins
) USING (communicator, rank, peer, tag, number)
WHERE ends AND may_have_waited(rank, start_ns, polled, peer, until_ns)
    AND coalesce(until_ns <= end_ns + (SELECT 2 * max(error_ns) FROM mpi_processes), true);

DROP TABLE receives;
DROP TABLE sends;
