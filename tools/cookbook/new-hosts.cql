-- Each source address, when it is first seen
ISTREAM(SELECT DISTINCT src_ip FROM packets WHERE src_ip IS NOT NULL)
