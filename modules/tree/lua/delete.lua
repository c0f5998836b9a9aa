-- Deletes a node that has no children.
local path, expectedVersion = ARGV[4], ARGV[5]

return runOperation(function()
  local version, created, session = getStat(path)
  if not version then
    redis.call('ZREM', children, buildIndexEntry(path)) -- a stale entry would keep the parent from being deleted
    return {'nonode'}
  end
  if expectedVersion ~= '-1' and expectedVersion ~= version then return {'badversion'} end
  if #redis.call('ZRANGEBYLEX', children, '[' .. path .. '//', '(' .. path .. '/0', 'LIMIT', 0, 1) > 0 then
    return {'notempty'}
  end
  removeNode(path, created, session)
  return {'ok'}
end)
