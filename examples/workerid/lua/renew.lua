-- Renews a batch. Each lease has two KEYS, and after ARGV[1] its owner and TTL.
local results = {}
for i = 1, #KEYS / 2 do
  local deadlines, owner, ttl = KEYS[2 * i - 1], ARGV[2 * i], tonumber(ARGV[2 * i + 1])
  results[i] = redis.call('ZREM', deadlines, owner) -- first, because a full server allows it
  if results[i] == 1 then redis.call('ZADD', deadlines, getTimeMillis() + ttl, owner) end
end
return results
