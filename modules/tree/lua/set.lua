-- Replaces a node's data, and returns its new stat.
local path, data, expectedVersion = ARGV[4], ARGV[5], ARGV[6]

return runOperation(function()
  local version, created, session = getStat(path)
  if not version then return {'nonode'} end
  if expectedVersion ~= '-1' and expectedVersion ~= version then return {'badversion'} end
  local stat = logChange('u', path, created, session, data)
  redis.call('HSET', nodes, 's' .. path, stat, 'd' .. path, data)
  return {'ok', stat}
end)
