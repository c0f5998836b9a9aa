-- Returns one page of a node's children: the names that sort after the given one.
local path, after, limit = ARGV[4], ARGV[5], ARGV[6]

return runOperation(function()
  if not getStat(path) then return {'nonode'} end
  local parent = path == '/' and '' or path
  local page = redis.call('ZRANGEBYLEX', children, '(' .. parent .. '//' .. after, '(' .. parent .. '/0', 'LIMIT', 0, limit)
  local reply = {'ok'}
  for i, member in ipairs(page) do reply[i + 1] = string.sub(member, #parent + 3) end
  return reply
end)
