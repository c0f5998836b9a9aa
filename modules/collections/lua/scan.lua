-- Reads a page of the cache KEYS[1]. ARGV: cursor, page size. Returns the reply
-- of HSCAN, followed by the time.
local reply = redis.pcall('HSCAN', KEYS[1], ARGV[1], 'COUNT', ARGV[2])
if not reply.err then
  reply[3] = getTimeMillis()
end
return reply
