-- ARGV: action, generation id, publish command, channel, count, expiry (ms) or '', 1 if the server may evict.
-- Returns 1 if the latch changed, else 0.
local action, id, publish, channel, newCount, expiry, mayEvict = unpack(ARGV)

local count = readLatch()
if type(count) == 'table' then return count end
if count and not (#count <= 20 and string.find(count, '^%-?%d+$')) then
  return redis.error_reply('WRONGTYPE the key holds a string that is not a count')
end
if (action == 'set') == (count ~= false) then return 0 end

local message = '1'
if action ~= 'set' then
  bypassMemoryLimit()
  if action == 'down' and redis.call('DECR', countKey) > 0 then return 1 end
  redis.call('DEL', countKey)
  redis.call('SET', generationKey, 'zero:' .. id, 'PX', GENERATION_TTL)
  message = '0'
elseif expiry == '' then
  redis.call('SET', countKey, newCount)
  redis.call('SET', generationKey, 'set:' .. id, 'PX', GENERATION_TTL)
elseif mayEvict == '1' then
  redis.call('SET', countKey, newCount)
  redis.call('SET', generationKey, string.format('timed:%s:%.0f', id, getTimeMillis() + expiry))
else
  redis.call('SET', countKey, newCount, 'PX', expiry)
  redis.call('SET', generationKey, 'timed:' .. id, 'PX', expiry)
end
redis.pcall(publish, channel, message) -- waiters also poll, so a denied publish does not fail the write
return 1
