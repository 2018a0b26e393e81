-- Every 10 ms that ran above 100 Mbit/s
SELECT bps, pps
FROM packets [TUMBLE 10ms]
HAVING bps > 100e6
