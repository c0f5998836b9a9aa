-- ARGV[1] of every script is 1 if the server may evict keys that have a TTL.
--
-- The acquire, queue and release scripts serve n requests. KEYS holds their lock keys,
-- then each further key in a column of its own. ARGV[2] is the publish command, and the
-- requests' arguments follow row by row. The reply lists each request that did not simply
-- succeed as (index, status, value, rank). The statuses match those in request.go.
local call, KEYS, ARGV = redis.call, KEYS, ARGV
local mayEvict = ARGV[1] == '1'
local OK, BUSY, BEHIND, WRONG_TYPE, NOT_HELD = 0, 1, 2, 3, 4
local reply = {}

local function addResult(index, status, value, rank)
  local size = #reply
  reply[size + 1], reply[size + 2], reply[size + 3], reply[size + 4] = index, status, value or 0, rank or 0
end

-- callIfType is call, except that a key of another type gives nil.
local function callIfType(...)
  local result = redis.pcall(...)
  if type(result) ~= 'table' or not result.err then return result end
  if string.find(result.err, 'WRONGTYPE', 1, true) then return nil end
  return call(...) -- raises the server's own error
end

