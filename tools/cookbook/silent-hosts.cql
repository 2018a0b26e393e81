-- Each source address, when it has sent nothing for a minute
DSTREAM(SELECT DISTINCT src_ip FROM packets [RANGE 1m] WHERE src_ip IS NOT NULL)
