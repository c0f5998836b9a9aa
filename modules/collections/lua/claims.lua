-- A loader's claim is a field of the claims hash: "<deadline>;<owner>".

-- Returns the owner and the deadline of the claim on field, or nil.
local function getClaim(key, field)
  local claim = redis.pcall('HGET', key, field)
  if type(claim) == 'string' then
    local deadline, owner = string.match(claim, '^(%d+);(.*)$')
    return owner, tonumber(deadline)
  end
end

-- The hash always has a TTL. Its eviction costs only a second load.
local function setClaim(key, field, owner, ttl)
  extendKey(key, ttl, false, 'HSET', field, string.format('%.0f', getTimeMillis() + tonumber(ttl)) .. ';' .. owner)
end

