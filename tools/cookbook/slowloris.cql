-- Hosts that hold 200 TCP connections which each bring under 2 kB a minute
SELECT dst_ip, COUNT(DISTINCT src_ip, src_port) AS connections,
       SUM(ip_len) / COUNT(DISTINCT src_ip, src_port) AS bytes_each
FROM packets [TUMBLE 1m]
WHERE ack
GROUP BY dst_ip
HAVING connections >= 200 AND bytes_each < 2000
   AND COUNT(*) FILTER (WHERE fin OR rst) < connections / 2 -- small requests that end are ordinary
ORDER BY connections DESC
