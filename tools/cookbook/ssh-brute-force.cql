-- SSH servers that get packets of one size from 40 sources in a minute
SELECT dst_ip, ip_len, COUNT(DISTINCT src_ip) AS sources
FROM packets [TUMBLE 1m]
WHERE tcp AND dst_port = 22
GROUP BY dst_ip, ip_len
HAVING sources >= 40
ORDER BY sources DESC
