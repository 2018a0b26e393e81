-- The 20 networks (/24, or /64 for IPv6) that sent this host the most in each minute.
SELECT src_ip/24 AS net, COUNT(*) AS packets, SUM(len) AS bytes
FROM packets [TUMBLE 1m]
WHERE direction = 'in' AND src_ip IS NOT NULL
GROUP BY net
ORDER BY bytes DESC
LIMIT 20
