-- Runs a batch of idempotent requests.
-- KEYS: one semaphore for each request.
-- ARGV: the publish command, then four for each request, one of
--   limit, id, lease (ms), waiter TTL (ms)   acquire. A TTL of 0 yields to waiters and does
--                                            not become one, and '' ignores them
--   '', id, channel, ''                      release
--   limit, '', '', ''                        inspect
-- Returns two numbers for each request: a status, and a value.
local NO, YES, WRONG_TYPE = 0, 1, -1

local function removeEntry(key, member)
  return redis.call('ZREM', key, member, 'limit:' .. member)
end

local function getLowestLimit(key)
  return redis.pcall('ZREVRANGEBYSCORE', key, '(0', '-inf', 'WITHSCORES', 'LIMIT', 0, 1)
end

-- countHeld removes expired permits. It returns the number held and the limit in force, or
-- nothing if the key is not a semaphore.
local function countHeld(key, limit)
  local lowest = getLowestLimit(key)
  if type(lowest) ~= 'table' or lowest.err then return end
  if not lowest[1] then
    if redis.call('EXISTS', key) == 1 then return end
    return 0, limit
  end
  if string.sub(lowest[1], 1, 6) ~= 'limit:' or not redis.call('ZSCORE', key, string.sub(lowest[1], 7)) then return end
  local expired = redis.call('ZRANGEBYSCORE', key, MIN_TIME, now - 1, 'LIMIT', 0, 500)
  if expired[1] then
    for _, id in ipairs(expired) do removeEntry(key, id) end
    lowest = getLowestLimit(key)
  end
  if lowest[1] then limit = math.min(limit, -tonumber(lowest[2])) end
  return redis.call('ZCOUNT', key, now, '+inf'), limit
end

-- countWaitersAhead removes expired waiters. It also returns the ticket of the waiter, if it has one.
local function countWaitersAhead(key, waiter)
  if redis.call('ZCOUNT', key, 1, MIN_TIME) == 0 then return 0 end
  for _, member in ipairs(redis.call('ZRANGEBYSCORE', key, -now, -MIN_TIME, 'LIMIT', 0, 500)) do
    removeEntry(key, string.sub(member, 7))
  end
  local ticket = redis.call('ZSCORE', key, waiter)
  return redis.call('ZCOUNT', key, 1, (ticket or MIN_TIME) - 1), ticket
end

-- The value of a refusal is the time until the next permit can expire, or 0.
local function acquire(key, limit, id, lease, waiterTTL)
  local heldCount, effectiveLimit = countHeld(key, limit)
  if not heldCount then return WRONG_TYPE, 0 end
  local waiter, aheadCount, ticket = 'wait:' .. id, 0, nil
  if waiterTTL then aheadCount, ticket = countWaitersAhead(key, waiter) end
  if heldCount + aheadCount < effectiveLimit or isLive(key, id) then
    extendKey(key, lease + 1, mayEvict, 'ZADD', -limit, 'limit:' .. id, now + lease, id)
    if ticket then removeEntry(key, waiter) end
    return YES, 0
  end
  if (waiterTTL or 0) > 0 then
    ticket = ticket or (redis.call('ZREVRANGEBYSCORE', key, MIN_TIME, 1, 'WITHSCORES', 'LIMIT', 0, 1)[2] or 0) + 1
    extendKey(key, waiterTTL, mayEvict, 'ZADD', ticket, waiter, -(now + waiterTTL), 'limit:' .. waiter)
  end
  local deadline = redis.call('ZRANGEBYSCORE', key, now, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
  return NO, deadline and deadline - now + 1 or 0
end

-- Waiters also poll, so a denied publish does not fail the release.
local function release(key, id, channel)
  local wasHeld = isLive(key, id)
  local removedCount = redis.pcall('ZREM', key, id, 'limit:' .. id, 'wait:' .. id, 'limit:wait:' .. id)
  if type(removedCount) ~= 'number' and wasHeld then removeEntry(key, id) end -- raises the server's own error
  if type(removedCount) == 'number' and removedCount > 0 then redis.pcall(ARGV[2], channel, '0') end
  return wasHeld and YES or NO, 0
end

local reply = {}
for i, key in ipairs(KEYS) do
  local limit, id, status, value = tonumber(ARGV[4 * i - 1]), ARGV[4 * i], nil, nil
  if not limit then
    status, value = release(key, id, ARGV[4 * i + 1])
  elseif id == '' then
    status, value = countHeld(key, limit)
  else
    status, value = acquire(key, limit, id, tonumber(ARGV[4 * i + 1]), tonumber(ARGV[4 * i + 2]))
  end
  reply[2 * i - 1], reply[2 * i] = status or WRONG_TYPE, value or 0
end
return reply
