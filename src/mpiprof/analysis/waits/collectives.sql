-- Whom each member of a collective depended on.

CREATE TEMP TABLE group_sizes AS
SELECT communicator, max(size + coalesce(remote_size, 0)) AS members FROM stored.communicators
GROUP BY communicator;

CREATE VIEW collectives AS
FROM operations ANTI JOIN (FROM group_sizes WHERE members = 1) USING (communicator)
WHERE action = 'collective';

-- The others depend on the root, and the root on the last of them. With no root, all on the last.
INSERT INTO dependencies
WITH gatherings AS (
    SELECT communicator, number, count(*) AS arrived, max(start_ns) AS last_ns,
        arg_max(rank, then_lowest(start_ns, rank)) AS last_rank,
        max(start_ns) FILTER (rank = peer) AS root_ns
    FROM collectives WHERE begins AND reach IN ('all', 'root') GROUP BY communicator, number
)
SELECT rank, thread, site, start_ns, end_ns, polled, if(peer != rank, peer, last_rank) AS cause,
    CASE WHEN peer != rank THEN root_ns WHEN arrived = members THEN last_ns END AS until_ns,
    CASE WHEN peer != rank THEN 'late_root' WHEN peer = rank THEN 'early_root'
         ELSE 'wait_at_collective' END::wait_pattern
FROM collectives LEFT JOIN (FROM gatherings JOIN group_sizes USING (communicator))
    USING (communicator, number)
WHERE ends AND (reach = 'all' OR (reach = 'root' AND peer IS NOT NULL))
    AND may_have_waited(rank, start_ns, polled, cause, until_ns);

-- A scan depends on those ahead of it in the communicator.
INSERT INTO dependencies
WITH arrivals AS (
    SELECT rank, communicator, number,
        arg_max(rank, then_lowest(start_ns, rank)) OVER ahead AS cause,
        CASE WHEN count(*) OVER ahead = place + 1 THEN max(start_ns) OVER ahead END AS until_ns
    FROM collectives JOIN stored.communicators USING (rank, communicator)
    WHERE begins AND reach = 'prefix'
    WINDOW ahead AS (PARTITION BY communicator, number ORDER BY place)
)
SELECT rank, thread, site, start_ns, end_ns, polled, cause, until_ns, 'wait_at_collective'
FROM collectives LEFT JOIN arrivals USING (rank, communicator, number)
WHERE has_called('[sS]can') AND ends AND reach = 'prefix'
    AND may_have_waited(rank, start_ns, polled, cause, until_ns);

INSERT INTO dependencies
SELECT rank, thread, site, start_ns, end_ns, polled, cause, until_ns, 'wait_at_collective'
FROM collectives JOIN (SELECT rank, communicator, peer AS cause FROM stored.neighbours)
        USING (rank, communicator)
    LEFT JOIN (SELECT rank AS cause, communicator, number, start_ns AS until_ns FROM collectives
               WHERE begins AND reach = 'neighbours') USING (cause, communicator, number)
WHERE has_called('eighbor') AND ends AND reach = 'neighbours'
    AND may_have_waited(rank, start_ns, polled, cause, until_ns);
