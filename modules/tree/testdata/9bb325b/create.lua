-- Creates a node. Flags: s appends a sequence number, p makes missing parents.
local path, data, session, flags = ARGV[5], ARGV[6], ARGV[7], ARGV[8]

return write(function()
  if session ~= PERSISTENT and not redis.call('ZSCORE', sessions, session) then return 'expired' end

  local parent = split(path)
  local missing, at = {}, parent
  while at ~= '' do
    local _, _, owner = stat(at)
    if owner == PERSISTENT then break end
    if owner then return 'ephemeral' end
    if not string.find(flags, 'p', 1, true) then return 'noparent' end
    missing[#missing + 1] = at
    at = split(at)
  end

  if string.find(flags, 's', 1, true) then
    local number = digits(redis.call('HINCRBY', nodes, 'q' .. (parent == '' and '/' or parent), 1) - 1)
    path = path .. string.rep('0', 10 - #number) .. number
    if stat(path) then return 'again' end -- someone made this name by hand: take the next
  elseif stat(path) then
    return 'exists'
  end

  for i = #missing, 1, -1 do add(missing[i], PERSISTENT, '') end
  add(path, session, data)
  return 'ok', path
end)
