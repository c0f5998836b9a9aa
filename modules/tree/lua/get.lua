-- Returns the given fields of a node whose session has not expired. The first is its stat.
return runOperation(function()
  local fields = redis.call('HMGET', nodes, unpack(ARGV, 4))
  if not fields[1] then return {'nonode'} end
  return {'ok', fields[1], fields[2] or ''}
end)
