-- Reads the fields ARGV of the cache KEYS[1]. Returns their stored values,
-- followed by the time.
local reply = redis.pcall('HMGET', KEYS[1], unpack(ARGV))
if not reply.err then
  reply[#ARGV + 1] = getTimeMillis()
end
return reply
