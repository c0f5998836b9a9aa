-- KEYS: lock[, token counter][, backup]. ARGV: id, ttl.

-- issueToken raises the counter, to at least the clock in microseconds, so that tokens
-- keep rising after the counter is lost. It returns nil if the key is no counter.
local function issueToken(counter)
  local token = callIfType('incr', counter)
  if not token then return nil end
  local time = call('time')
  local micros = string.format('%s%06d', time[1], tonumber(time[2]))
  if token >= tonumber(micros) then return call('get', counter) end -- as text, which is exact beyond 2^53
  call('set', counter, micros)
  return micros
end

local n = (#ARGV - 2) / 2
for i = 1, n do
  local key, id = KEYS[i], ARGV[2 * i + 1]
  local backup = mayEvict and KEYS[#KEYS - n + i] or nil
  local status, value = getObstacle(key, backup, id)
  if fenced and (status or OK) == OK then
    -- A replay keeps the token: it can arrive after another copy's reply has reached the holder.
    value = status and callIfType('get', KEYS[n + i]) or issueToken(KEYS[n + i])
    status = value and OK or WRONG_TYPE
  end
  if (status or OK) == OK then grant(key, backup, id, ARGV[2 * i + 2]) end
  if status then addResult(i, status, value) end
end
return reply
