-- The queue of a fair or read-write lock: two sorted sets of id -> ticket, for exclusive
-- and for shared waiters, and a hash of id -> the deadline of the queue entry.
--
-- A waiter that only the holder blocks is at the front, and listens on the lock's channel.
-- Each of the others has a channel of its own, which gets a message when it reaches the front.
--
-- KEYS: lock, writers, readers, entries[, backup].
-- ARGV: id, channel, access mode, ttl, entry ttl, write hold id.
-- An empty entry ttl takes no entry, and an empty ttl removes the entry.
-- The rank is a blocked waiter's ticket, or for a reader that has waited, the first writer's.
local now = getTimeMillis()
local NO_WAITER = {ticket = 2 ^ 53}

local function serveRequest(lock, writers, readers, entries, backup, id, channel, accessMode, ttl, entryTTL, writeHoldID)
  local shared = accessMode == 'r'
  local ownQueue = shared and readers or writers
  local changed, writerRemoved = false, false

  local function removeEntry(queue, waiter)
    call('hdel', entries, waiter)
    if call('zrem', queue, waiter) == 1 then changed, writerRemoved = true, writerRemoved or queue == writers end
  end

  -- Entries expire independently, so any number of crashed waiters cost one timeout.
  local function getFirst(queue)
    while true do
      local first = call('zrange', queue, 0, 0, 'withscores')
      if not first[1] then return NO_WAITER end
      local deadline = tonumber(call('hget', entries, first[1]) or 0)
      if deadline > now then return {id = first[1], ticket = tonumber(first[2]), deadline = deadline} end
      removeEntry(queue, first[1])
    end
  end

  local function getLastTicket(queue)
    return tonumber(call('zrange', queue, -1, -1, 'withscores')[2] or 0)
  end

  local function notifyFront()
    local writer, reader, front = getFirst(writers), getFirst(readers), {}
    if writer.ticket < reader.ticket then
      front = {writer.id}
    elseif writerRemoved and reader.id then
      front = call('zrangebyscore', readers, 0, writer.id and writer.ticket or '+inf')
    end
    for _, waiter in ipairs(front) do redis.pcall(ARGV[2], channel .. ':' .. waiter, '0') end
  end

  local function tryAcquire()
    local status, remaining = getObstacle(lock, backup, id, shared, writeHoldID)
    if status == WRONG_TYPE then return status end
    local ahead, reader = getFirst(writers), getFirst(readers)
    if not shared and reader.ticket < ahead.ticket then ahead = reader end
    local ticket = tonumber(call('zscore', ownQueue, id) or '')
    if status ~= OK and ahead.ticket < (ticket or NO_WAITER.ticket) then status, remaining = BEHIND, ahead.deadline - now end

    if (status or OK) == OK then
      grant(lock, backup, id, ttl, shared)
      if not ticket then return end
      removeEntry(ownQueue, id)
      return OK, 0, shared and ahead.ticket
    elseif entryTTL == '' then
      return status, remaining
    end
    ticket = ticket or math.max(getLastTicket(writers), getLastTicket(readers)) + 1
    extendKey(ownQueue, entryTTL, mayEvict, 'zadd', ticket, id)
    extendKey(entries, entryTTL, mayEvict, 'hset', id, now + entryTTL)
    return status, remaining, ticket
  end

  local status, remaining, rank
  if ttl == '' then removeEntry(ownQueue, id) else status, remaining, rank = tryAcquire() end
  if changed then notifyFront() end
  return status, remaining, rank
end

local n = (#ARGV - 2) / 6
for i = 1, n do
  local status, remaining, rank =
    serveRequest(KEYS[i], KEYS[n + i], KEYS[2 * n + i], KEYS[3 * n + i], KEYS[4 * n + i], unpack(ARGV, 6 * i - 3, 6 * i + 2))
  if status then addResult(i, status, remaining, rank) end
end
return reply
