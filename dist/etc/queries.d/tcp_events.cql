-- TCP connections asked for, accepted and reset. Far more asked for than accepted is a scan, a flood or an outage.
SELECT direction,
       COUNT(*) FILTER (WHERE syn AND NOT ack) AS syns,
       COUNT(*) FILTER (WHERE syn AND ack) AS syn_acks,
       COUNT(*) FILTER (WHERE rst) AS resets
FROM packets [TUMBLE 1m]
WHERE syn OR rst
GROUP BY direction
