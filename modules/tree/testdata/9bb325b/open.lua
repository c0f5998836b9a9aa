-- Starts a session. It replaces one that its owner has given up, whose paths are then free at once.
local id, ttl, replaced = ARGV[4], ARGV[5], ARGV[6]

-- A session that has nodes was opened long ago: this is a late copy, which must not revive it.
if #redis.call('ZRANGEBYLEX', owned, '[' .. id .. '/', '(' .. id .. '0', 'LIMIT', 0, 1) == 0 then
  redis.call('ZREM', sessions, id) -- a resent call must write too, for the WAIT behind it
  redis.call('ZADD', sessions, digits(millis + ttl), id)
end
if replaced ~= '' then redis.call('ZADD', sessions, 'XX', 0, replaced) end
reap()
flush()
return {'ok'}
