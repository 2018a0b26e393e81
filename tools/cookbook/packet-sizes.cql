-- A histogram of frame lengths, in steps of 100 bytes
SELECT len / 100 * 100 AS at_least, COUNT(*) AS packets
FROM packets
GROUP BY at_least
