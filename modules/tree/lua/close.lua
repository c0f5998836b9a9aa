-- Ends a session. If it has more than a batch of nodes, the next calls on the tree remove the rest.
local id = ARGV[4]

-- A full server allows ZREM and what follows it. With ZADD, a replay also writes.
redis.call('ZREM', sessions, id)
redis.call('ZADD', sessions, 0, id)
removeExpiredSessions()
publishChanges()
return {'ok'}
