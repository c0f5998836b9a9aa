-- KEYS: lock, for each lease in turn. ARGV: id, ttl.
local renewed = {}
for i, key in ipairs(KEYS) do
  local id = ARGV[2 * i]
  local score = tonumber(callIfType('zscore', key, id) or 0)
  renewed[i] = math.abs(score) > getTimeMillis() and 1 or 0
  if renewed[i] == 1 then grant(key, nil, id, ARGV[2 * i + 1], score > 0) end
end
return renewed
