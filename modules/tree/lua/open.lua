-- Starts a session, and ends the one that it replaces, if any.
local id, ttl, replacedID = ARGV[4], ARGV[5], ARGV[6]

-- A delayed copy of this call must not restore an expired session. A replay must change the score, so that it writes.
local expiry = tonumber(redis.call('ZSCORE', sessions, id) or nowMillis + 1)
if expiry <= nowMillis then return {'expired'} end
redis.call('ZADD', sessions, formatInt(math.max(nowMillis + ttl, expiry + 1)), id)
if replacedID ~= '' then redis.call('ZADD', sessions, 0, replacedID) end
removeExpiredSessions()
publishChanges()
return {'ok'}
