-- Bandwidth per source network over the last minute, every 10 seconds
SELECT src_ip/24 AS net, bps
FROM packets [RANGE 1m SLIDE 10s]
GROUP BY net
ORDER BY bps DESC
LIMIT 20
