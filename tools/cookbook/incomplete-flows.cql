-- Hosts that close 200 fewer TCP connections in a minute than they are asked to open
WITH opens AS (SELECT dst_ip AS server, COUNT(*) AS opened
               FROM packets [TUMBLE 1m] WHERE syn AND NOT ack GROUP BY server),
     closes AS (SELECT src_ip AS server, COUNT(*) AS closed
                FROM packets [TUMBLE 1m] WHERE fin GROUP BY server)
SELECT server, opened, opened - COALESCE(closed, 0) AS incomplete
FROM opens LEFT JOIN closes USING (server)
WHERE opened - COALESCE(closed, 0) >= 200
ORDER BY incomplete DESC
