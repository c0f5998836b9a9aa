-- KEYS: count, generation.
--
-- The generation key is "<event>:<id>", rewritten when a generation begins or ends. If the
-- server may evict, a generation with an expiry has no TTL on either key. Its generation
-- key is then "timed:<id>:<deadline>", and the first script after the deadline deletes both.
local countKey, generationKey = KEYS[1], KEYS[2]
local GENERATION_TTL = 60000

-- readLatch returns the count or false, the generation id or false, and the remaining time in ms or a
-- negative number. If the count key has another type, the count is the server's error.
local function readLatch()
  local count = redis.pcall('GET', countKey)
  if type(count) == 'table' then return count end
  local generation = redis.call('GET', generationKey)
  local deadline = tonumber(string.match(generation or '', '^timed:.*:(%d+)$') or '')
  if not deadline then return count, generation, redis.call('PTTL', countKey) end
  if count and deadline >= getTimeMillis() then return count, generation, deadline - getTimeMillis() end
  redis.call('DEL', countKey, generationKey)
  return false, false, -1
end

