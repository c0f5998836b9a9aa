-- Creates a node, and returns its path and revision. Flags: s appends a sequence number, p creates missing parents.
local path, data, flags, session, lastCreated = ARGV[4], ARGV[5], ARGV[6], ARGV[7] or PERSISTENT, ARGV[8]

local function addNode(nodePath, nodeSession, nodeData)
  local stat = logChange('c', nodePath, nil, nodeSession, nodeData)
  redis.call('HSET', nodes, 's' .. nodePath, stat, 'd' .. nodePath, nodeData)
  redis.call('ZADD', children, 0, buildIndexEntry(nodePath))
end

return runOperation(function()
  if session ~= PERSISTENT then
    local hasLostNodes = tonumber(redis.call('HGET', nodes, 'e' .. session) or 0) < tonumber(lastCreated)
    if hasLostNodes or not redis.call('ZSCORE', sessions, session) then return {'expired'} end
  end

  local parent = splitPath(path)
  local missing, ancestor = {}, parent
  while ancestor ~= '' do
    local _, _, owner = getStat(ancestor)
    if owner == PERSISTENT then break end
    if owner then return {'ephemeral'} end
    if not string.find(flags, 'p', 1, true) then return {'noparent'} end
    missing[#missing + 1] = ancestor
    ancestor = splitPath(ancestor)
  end

  if string.find(flags, 's', 1, true) then
    local number = formatInt(redis.call('HINCRBY', nodes, 'q' .. (parent == '' and '/' or parent), 1) - 1)
    path = path .. string.rep('0', 10 - #number) .. number
    if getStat(path) then return {'again'} end -- created with an explicit name, so the next number is tried
  elseif getStat(path) then
    return {'exists'}
  end

  for i = #missing, 1, -1 do addNode(missing[i], PERSISTENT, '') end
  addNode(path, session, data)
  if session ~= PERSISTENT then
    redis.call('ZADD', owned, 0, session .. path)
    redis.call('HSET', nodes, 'e' .. session, head.revision)
  end
  return {'ok', path, head.revision}
end)
