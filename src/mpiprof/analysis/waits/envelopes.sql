-- Both ends of the messages to the ranks $first to $last. A send's number is its receive's ordinal.

CREATE OR REPLACE TEMP TABLE sends AS
SELECT rank, thread, site, start_ns, end_ns, polled, begins, ends, communicator, peer, tag, number
FROM operations WHERE action = 'send' AND peer BETWEEN $first AND $last;

CREATE OR REPLACE TEMP TABLE receives AS
SELECT rank, thread, site, start_ns, end_ns, polled, begins, ends, is_matched_probe, communicator,
    peer, tag, number, ordinal
FROM operations WHERE action = 'receive' AND rank BETWEEN $first AND $last;

-- Where the process could not place its receives itself, as after a wildcard. They count in the
-- order of posting, and none after a gap in that order can be placed.
UPDATE receives SET peer = places.peer, tag = places.tag, ordinal = places.ordinal,
    begins = begins AND was_completed
FROM (
    SELECT rank, communicator, number, peer, tag, ends AS was_completed,
        CASE WHEN NOT ends THEN NULL WHEN ordinal IS NOT NULL THEN ordinal
             WHEN number = row_number() OVER (PARTITION BY rank, communicator ORDER BY number)
             THEN row_number() OVER (PARTITION BY rank, communicator, peer, tag, ends ORDER BY number)
        END AS ordinal
    FROM receives SEMI JOIN (FROM receives WHERE ordinal IS NULL) USING (rank, communicator)
    WHERE ends OR NOT begins  -- The second is one that was cancelled.
) AS places
WHERE receives.rank = places.rank AND receives.communicator = places.communicator
    AND receives.number = places.number;
