-- Replaces a node's data, and returns its new stat.
local path, data, expected = ARGV[5], ARGV[6], ARGV[7]

return write(function()
  local version, created, session = stat(path)
  if not version then return 'nonode' end
  if expected ~= '-1' and expected ~= version then return 'badversion' end
  local s = record('u', path, created, session, data)
  redis.call('HSET', nodes, 's' .. path, s, 'd' .. path, data)
  return 'ok', s
end)
