-- Hosts that are asked for 1,000 new TCP connections in 10 seconds
SELECT dst_ip, COUNT(*) AS opened
FROM packets [TUMBLE 10s]
WHERE syn AND NOT ack
GROUP BY dst_ip
HAVING opened >= 1000
ORDER BY opened DESC
