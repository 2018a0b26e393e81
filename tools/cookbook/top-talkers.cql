-- The ten sources that send the most, every second
SELECT src_ip, COUNT(*) AS packets, SUM(len) AS bytes, bps
FROM packets [TUMBLE 1s]
GROUP BY src_ip
ORDER BY bytes DESC
LIMIT 10
