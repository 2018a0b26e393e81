-- Each TCP reset, as it comes
SELECT ts, src_ip, src_port, dst_ip, dst_port
FROM packets
WHERE rst
