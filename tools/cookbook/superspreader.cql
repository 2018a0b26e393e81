-- Hosts that contact 200 different addresses in 10 seconds
SELECT src_ip, COUNT(DISTINCT dst_ip) AS destinations
FROM packets [TUMBLE 10s]
WHERE NOT ack AND NOT (udp AND src_port < 1024) -- leaves out a server's replies
GROUP BY src_ip
HAVING destinations >= 200
ORDER BY destinations DESC
