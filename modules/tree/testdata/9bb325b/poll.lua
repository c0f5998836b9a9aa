-- Reads the log for a watcher that has seen a number of changes, the last with the given revision.
-- Returns a status, the new position, the milliseconds until it should look again (-1: only when
-- woken), and the changes to path or, if a prefix is given, below it.
local seen, revision, path, prefix = tonumber(ARGV[4]), ARGV[5], ARGV[6], ARGV[7]

local wait = reap()
flush()
local h = loadHead()
local behind = h.changes - seen

local function atHead(status)
  -- A watcher that starts over must not hear of sessions that were dead by then.
  if status == 'resync' and wait == 0 then return {'again'} end
  return {status, digits(h.changes), h.revision, digits(wait)}
end

if behind == 0 and revision == h.revision then return atHead('ok') end
if seen < 0 or behind <= 0 or behind > redis.call('LLEN', log) then return atHead('resync') end

local reply, bytes = {'ok', '', '', ''}, 0
for _, change in ipairs(redis.call('LRANGE', log, -behind, math.min(BATCH - behind - 1, -1))) do
  local header = string.sub(change, 1, string.find(change, '\n', 1, true) - 1)
  local previous, current, at = string.match(header, '^%S+ (%S+) (%S+) %S+ %S+ ()')
  -- Each change names the one before it, so another history of the same length does not pass.
  if previous ~= revision then return atHead('resync') end
  seen, revision = seen + 1, current
  local changed = string.sub(header, at)
  if changed == path or (prefix ~= '' and string.sub(changed, 1, #prefix) == prefix) then
    reply[#reply + 1] = change
    bytes = bytes + #change
    if bytes >= 1024 * 1024 then break end
  end
end
reply[2], reply[3], reply[4] = digits(seen), revision, seen < h.changes and '0' or digits(wait)
return reply
