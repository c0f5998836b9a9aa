-- Renews a batch of sessions. Each has its tree's set of sessions in KEYS, and its id and lease in ARGV.
local clock = redis.call('TIME')
local millis = clock[1] * 1000 + math.floor(clock[2] / 1000)

local renewed = {}
for i, sessions in ipairs(KEYS) do
  local id, ttl = ARGV[2 * i - 1], ARGV[2 * i]
  local expiry = redis.pcall('ZSCORE', sessions, id)
  expiry = type(expiry) == 'string' and tonumber(expiry) or 0
  renewed[i] = 0
  if expiry > millis then
    -- An unchanged score would not be a write, and a WAIT behind it would prove nothing.
    redis.call('ZADD', sessions, string.format('%.0f', math.max(millis + ttl, expiry + 1)), id)
    renewed[i] = 1
  end
end
return renewed
