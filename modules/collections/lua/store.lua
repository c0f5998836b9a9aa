-- Begins every script that changes a collection. It checks the key types, so that
-- no later command fails halfway, and defines the operations on all layouts.
-- The script's reply begins with two flags: expired entries remain, and a message was denied.
local data, expiryIndex, claims = KEYS[1], KEYS[2], KEYS[3]
local publishCommand, kind, changesChannel = ARGV[1], ARGV[2], ARGV[3]
local NO_EXPIRY, KEEP_EXPIRY, REMOVE_ENTRY = '0', '-1', '-2' -- any other expiry is a TTL in milliseconds
local isCache = kind ~= 'bucket' and kind ~= 'map' and kind ~= 'set'
local call = redis.call
local publishDenied = 0

local function formatInt(number) return string.format('%.0f', number) end

-- Returns the deadline (0 for none) and the value of a cache entry, or nil if it has no prefix.
local function parseCacheEntry(stored)
  local _, last, deadline = string.find(stored, '^exp=(%d+);')
  if last then return tonumber(deadline), string.sub(stored, last + 1) end
end

local typeError
local function checkKeyExists(key, expectedType)
  local actualType = call('TYPE', key).ok
  if actualType ~= 'none' and actualType ~= expectedType then
    typeError = typeError or 'WRONGTYPE the key ' .. key .. ' holds a ' .. actualType .. ', not a ' .. expectedType
  end
  return actualType == expectedType
end

local hasData = checkKeyExists(data, kind == 'bucket' and 'string' or kind == 'set' and 'set' or 'hash')
local hasClaims = checkKeyExists(claims, 'hash')
local hasIndex = isCache and checkKeyExists(expiryIndex, 'zset')
if typeError then return redis.error_reply(typeError) end
if isCache and hasData ~= hasIndex then
  if hasData and not parseCacheEntry(call('HGET', data, call('HRANDFIELD', data))) then
    return redis.error_reply('WRONGTYPE the key ' .. data .. ' holds a plain hash, not a cache')
  end
  -- The server evicted one of the cache's two keys. The other could never be swept.
  call('UNLINK', data, expiryIndex)
end

-- Returns the live value of a field, or false. For a cache it also returns the deadline.
local function getValue(field)
  if kind == 'bucket' then return call('GET', data) end
  local stored = call('HGET', data, field)
  if not stored or not isCache then return stored end
  local deadline, value = parseCacheEntry(stored)
  if not deadline or (deadline > 0 and deadline <= getTimeMillis()) then return false end
  return value, deadline
end

local function tryPublish(channel, message)
  local published = type(redis.pcall(publishCommand, channel, message)) == 'number'
  if not published then publishDenied = 1 end
  return published
end

local function wakeLoadWaiters(field) tryPublish(claims .. ':' .. field, '') end

-- Precedes a change to field, or with nil to all fields. It invalidates local caches and revokes
-- the claim of any loader, whose value may now be stale. Returns an error reply if the change must not run.
local function invalidateField(field)
  if kind == 'cache' or kind == 'local' then
    if not tryPublish(changesChannel, field and '=' .. field or '*') and kind == 'local' then
      return redis.error_reply('NOPERM a LocalMap needs ' .. publishCommand .. ' on the channel ' .. changesChannel)
    end
  end
  if hasClaims and not field then
    call('UNLINK', claims)
  elseif hasClaims and call('HDEL', claims, field) == 1 then
    wakeLoadWaiters(field)
  end
end

local function applyChange(field, expiry, value)
  if expiry == REMOVE_ENTRY then
    if kind == 'bucket' then call('UNLINK', data) else call('HDEL', data, field) end
    if isCache then call('ZREM', expiryIndex, field) end
  elseif isCache then
    local deadline = 0
    if expiry == KEEP_EXPIRY then
      deadline = select(2, getValue(field))
    elseif expiry ~= NO_EXPIRY then
      deadline = getTimeMillis() + tonumber(expiry)
    end
    call('HSET', data, field, 'exp=' .. formatInt(deadline) .. ';' .. value)
    call('ZADD', expiryIndex, deadline == 0 and '+inf' or formatInt(deadline), field)
  elseif kind == 'map' then
    call('HSET', data, field, value)
  elseif expiry == NO_EXPIRY then
    call('SET', data, value)
  elseif expiry == KEEP_EXPIRY then
    call('SET', data, value, 'KEEPTTL')
  else
    call('SET', data, value, 'PX', expiry)
  end
end

local function clearEntries()
  call('UNLINK', data)
  if isCache then call('UNLINK', expiryIndex) end
end

-- Follows the changes to a cache. It makes the keys expire with the last entry,
-- and deletes up to limit expired entries. Returns 1 if more may remain.
local function updateExpiry(limit)
  local lastDeadline = isCache and call('ZRANGE', expiryIndex, -1, -1, 'WITHSCORES')[2]
  if not lastDeadline then
    return 0
  elseif lastDeadline == 'inf' then
    call('PERSIST', data)
    call('PERSIST', expiryIndex)
  elseif tonumber(lastDeadline) <= getTimeMillis() then
    clearEntries()
    return 0
  else
    local ttl = formatInt(tonumber(lastDeadline) - getTimeMillis())
    call('PEXPIRE', data, ttl)
    call('PEXPIRE', expiryIndex, ttl)
  end
  limit = limit or 32
  local expired = call('ZRANGEBYSCORE', expiryIndex, '-inf', formatInt(getTimeMillis()), 'LIMIT', 0, limit)
  if #expired > 0 then
    call('HDEL', data, unpack(expired))
    call('ZREM', expiryIndex, unpack(expired))
  end
  return #expired == limit and 1 or 0
end

