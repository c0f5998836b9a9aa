-- Reads the log for a reader that has read ARGV[4] changes. Returns the tree's change count and revision,
-- the result of removeExpiredSessions, and the next batch of changes if the log still has them.
local readCount = tonumber(ARGV[4])

local nextExpiry = removeExpiredSessions()
publishChanges()
local h = loadHead()
local reply, unreadCount, bytes = {'ok', formatInt(h.changes), h.revision, formatInt(nextExpiry)}, h.changes - readCount, 0
if readCount >= 0 and unreadCount > 0 and unreadCount <= redis.call('LLEN', log) then
  -- LRANGE would copy a whole batch of large entries into Lua.
  for offset = 0, math.min(unreadCount, BATCH_SIZE) - 1 do
    reply[#reply + 1] = redis.call('LINDEX', log, offset - unreadCount)
    bytes = bytes + #reply[#reply]
    if bytes >= 1024 * 1024 then break end
  end
end
return reply
