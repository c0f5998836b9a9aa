-- Renews a batch of sessions. Each has its tree's sessions and nodes in KEYS, and
-- its id, its TTL and the revision of its newest node in ARGV.
local function getNumber(...)
  local reply = redis.pcall(...)
  return type(reply) == 'string' and tonumber(reply) or 0
end

local renewed = {}
for i = 1, #KEYS / 2 do
  local sessions, nodes = KEYS[2 * i - 1], KEYS[2 * i]
  local id, ttl, lastCreated = ARGV[3 * i - 1], ARGV[3 * i], tonumber(ARGV[3 * i + 1])
  local expiry = getNumber('ZSCORE', sessions, id)
  renewed[i] = 0
  if expiry > getTimeMillis() and getNumber('HGET', nodes, 'e' .. id) >= lastCreated then
    -- A full server allows ZREM and what follows it. The pair also writes if the score is unchanged.
    redis.call('ZREM', sessions, id)
    redis.call('ZADD', sessions, string.format('%.0f', math.max(getTimeMillis() + ttl, expiry)), id)
    renewed[i] = 1
  end
end
return renewed
