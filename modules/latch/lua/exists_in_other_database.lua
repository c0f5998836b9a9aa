-- Returns 1 if another database has a generation key of the same name. A script's SELECT ends with it.
-- KEYS: generation.
local own = redis.call('GET', KEYS[1])
for database = 0, 255 do
  local selected = redis.pcall('SELECT', database)
  if type(selected) ~= 'table' or selected.err then break end
  local generation = redis.pcall('GET', KEYS[1])
  if type(generation) == 'string' and generation ~= own then return 1 end
end
return 0
