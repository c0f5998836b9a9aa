-- KEYS: one semaphore for each permit. ARGV: id and lease (ms) of each permit.
local renewed = {}
for i, key in ipairs(KEYS) do
  local id, lease = ARGV[2 * i], ARGV[2 * i + 1]
  renewed[i] = 0
  if isLive(key, id) then
    extendKey(key, lease + 1, mayEvict, 'ZADD', now + lease, id)
    renewed[i] = 1
  end
end
return renewed
