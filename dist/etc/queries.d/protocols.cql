-- The mix of IP versions and protocols. Frames that are not IP have NULL for both.
SELECT ip_version, proto, COUNT(*) AS packets, SUM(len) AS bytes
FROM packets [TUMBLE 1m]
GROUP BY ip_version, proto
