-- Hosts that get packets from 1,000 different sources in 10 seconds
SELECT dst_ip, COUNT(DISTINCT src_ip) AS sources, pps, bps
FROM packets [TUMBLE 10s]
GROUP BY dst_ip
HAVING sources >= 1000
ORDER BY sources DESC
