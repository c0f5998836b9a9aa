-- ARGV[4] is the most entries to delete. Returns the two flags, and 1 if more may remain.
return {0, 0, updateExpiry(tonumber(ARGV[4]))}
