-- The ten largest 5-tuples
SELECT src_ip, src_port, dst_ip, dst_port, proto, COUNT(*) AS packets, SUM(len) AS bytes
FROM packets
GROUP BY ALL
ORDER BY bytes DESC
LIMIT 10
