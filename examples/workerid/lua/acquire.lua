-- Returns the owner's id, or -1 if every id is taken. The keys have no TTL, so no volatile-* policy evicts them.
local deadlines, ids = KEYS[1], KEYS[2]
local owner, ttl, maxWorkers = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

for _, expired in ipairs(redis.call('ZRANGEBYSCORE', deadlines, '-inf', getTimeMillis())) do
  redis.call('ZREM', deadlines, expired)
  redis.call('HDEL', ids, expired)
end

local id = tonumber(redis.call('HGET', ids, owner) or '') -- set if the call is a resend
if not id then
  local taken = {}
  for _, other in ipairs(redis.call('HVALS', ids)) do taken[tonumber(other)] = true end
  id = 0
  while taken[id] do id = id + 1 end
  if id >= maxWorkers then return -1 end
end
redis.call('HSET', ids, owner, id)
redis.call('ZADD', deadlines, getTimeMillis() + ttl, owner)
return id
