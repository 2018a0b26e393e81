-- Hosts that try 100 different ports in 10 seconds
SELECT src_ip, COUNT(DISTINCT dst_port) AS ports
FROM packets [TUMBLE 10s]
WHERE NOT ack AND NOT (udp AND src_port < 1024) -- leaves out a server's replies
GROUP BY src_ip
HAVING ports >= 100
ORDER BY ports DESC
