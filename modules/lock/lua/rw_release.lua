-- KEYS: lock. ARGV: id, channel.
for i = 1, #KEYS do
  local key, id = KEYS[i], ARGV[2 * i + 1]
  local holderCount = removeExpired(key)
  local score = holderCount and call('zscore', key, id)
  if not score then
    addResult(i, NOT_HELD)
  else
    if holderCount == 1 then call('del', key) else call('zrem', key, id) end
    if holderCount == 1 or tonumber(score) < 0 then redis.pcall(ARGV[2], ARGV[2 * i + 2], '0') end
  end
end
return reply
