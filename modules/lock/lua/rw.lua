-- A read-write lock is a sorted set. A reader's score is its deadline, the
-- writer's is its deadline negated, and between them a marker names the layout.
-- It needs no TTL and so no backup, and ignores that argument.
local MARKER = 'rediboot:rwlock'

-- removeExpired returns the number of live holders, or nil if the key is no such lock.
local function removeExpired(key)
  local size, now = callIfType('zcard', key), getTimeMillis()
  if size == 0 then return 0 end
  if not size or not call('zscore', key, MARKER) then return nil end
  size = size - 1 - call('zremrangebyscore', key, 1, now) - call('zremrangebyscore', key, -now, -1)
  if size == 0 then call('del', key) end
  return size
end

-- getObstacle is as for a hash. writeHoldID is the write hold under which id asks to read.
local function getObstacle(key, _, id, shared, writeHoldID)
  local holderCount = removeExpired(key)
  if holderCount == 0 then return end
  if not holderCount then return WRONG_TYPE end
  if call('zscore', key, id) then return OK end
  local first = call('zrange', key, 0, 1, 'withscores')
  if first[1] == writeHoldID then return OK end
  if first[1] ~= MARKER then return BUSY, -first[2] - getTimeMillis() end
  if not shared then return BUSY, first[4] - getTimeMillis() end
end

local function grant(key, _, id, ttl, shared)
  extendKey(key, ttl, mayEvict, 'zadd', 0, MARKER, (getTimeMillis() + ttl) * (shared and 1 or -1), id)
end

