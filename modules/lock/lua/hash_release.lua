-- KEYS: lock[, backup]. ARGV: id, channel. The value is the number of subscribers reached.
local pcall, publish, n = redis.pcall, ARGV[2], (#ARGV - 2) / 2
for i = 1, n do
  local key, backup, id = KEYS[i], KEYS[n + i], ARGV[2 * i + 1]
  local removed = pcall('hdel', key, id) -- the key goes with its only field
  if removed ~= 0 and removed ~= 1 then callIfType('hdel', key, id) end
  local entry = backup and call('hget', backup, key)
  if entry and string.match(entry, '^%d+ (.*)$') == id then
    call('hdel', backup, key)
    -- The key was evicted. If it exists again, a client that does not read the backup has taken the lock.
    if removed == 0 and call('exists', key) == 0 then removed = 1 end
  end
  if removed == 1 then
    local subscriberCount = pcall(publish, ARGV[2 * i + 2], '0')
    if subscriberCount ~= 0 and type(subscriberCount) == 'number' then addResult(i, OK, subscriberCount) end
  else
    addResult(i, NOT_HELD)
  end
end
return reply
