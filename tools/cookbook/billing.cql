-- The 95th percentile of each link's five-minute rates, as transit is billed
WITH samples AS (
  SELECT iface, direction, bps AS rate
  FROM packets [TUMBLE 5m]
  GROUP BY iface, direction FILL)
SELECT iface, direction, PERCENTILE(rate, 0.95) AS p95, MAX(rate) AS peak, COUNT(*) AS samples
FROM samples [RANGE UNBOUNDED]
GROUP BY iface, direction
