-- Renews loaders' claims, as sdk.LeaseConfig specifies. KEYS has, for each, the collection,
-- by which a proxy routes the call, and its claims hash. Its one further argument is the field.
local results = {}
for i = 1, #KEYS / 2 do
  local key, owner, ttl, field = KEYS[i * 2], ARGV[i * 3 - 1], ARGV[i * 3], ARGV[i * 3 + 1]
  results[i] = 0
  if getClaim(key, field) == owner then
    setClaim(key, field, owner, ttl)
    results[i] = 1
  end
end
return results
