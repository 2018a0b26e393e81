-- Traffic to and from each well-known port
SELECT port, proto, COUNT(*) AS packets, SUM(len) AS bytes
FROM packets
GROUP BY port, proto
HAVING port < 1024
ORDER BY bytes DESC
