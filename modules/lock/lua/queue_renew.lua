-- KEYS: lock, writers, readers, entries, for each queue entry in turn. ARGV: id, ttl.
local renewed, extendedTTLs = {}, {}
for i = 1, #KEYS / 4 do
  local entries, id, ttl = KEYS[4 * i], ARGV[2 * i], ARGV[2 * i + 1]
  renewed[i] = callIfType('hexists', entries, id) or 0
  if renewed[i] == 1 then
    if extendedTTLs[entries] ~= ttl then -- once for all waiters of a lock
      extendedTTLs[entries] = ttl
      for column = 0, 2 do extendKey(KEYS[4 * i - column], ttl, mayEvict) end
    end
    call('hset', entries, id, getTimeMillis() + ttl)
  end
end
return renewed
