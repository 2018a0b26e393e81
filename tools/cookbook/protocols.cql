-- The share of each IP protocol
SELECT proto, COUNT(*) AS packets, SUM(len) AS bytes
FROM packets
GROUP BY proto
ORDER BY bytes DESC
