-- Hosts that are left with 500 half-open TCP connections in 10 seconds
WITH unfinished AS (
  SELECT src_ip, src_port, dst_ip, dst_port FROM packets [TUMBLE 10s] WHERE syn AND NOT ack
  EXCEPT
  SELECT src_ip, src_port, dst_ip, dst_port FROM packets [TUMBLE 10s] WHERE ack AND NOT syn)
SELECT dst_ip, COUNT(*) AS half_open
FROM unfinished
GROUP BY dst_ip
HAVING half_open >= 500
ORDER BY half_open DESC
