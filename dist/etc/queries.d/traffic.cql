-- Packets and bytes on each interface, each way.
SELECT iface, direction, COUNT(*) AS packets, SUM(len) AS bytes
FROM packets [TUMBLE 10s]
GROUP BY iface, direction
