-- Checks the reads of a transaction and then applies its writes.
--
-- ARGV: the time token or '', the deadline or 0, PUBLISH or SPUBLISH, 1 if the writes
-- need memory, the type of each key, and then sections. A section is a count of items,
-- an item is one or two lists, and a list is a count followed by its elements.
--   checks    {command, key index, arguments...} {accepted replies: '' for null, else '=' and the text}
--   messages  {channel, 1 if required} {payloads}
--   writes    {command, key index, arguments...}
--   expiries  {key index, key index of the sorted set of deadlines}
-- A call that only checks ends after the first section.
--
-- Returns 0 for a conflict, 1 for success, or 2 for success with an optional message denied.
local timeToken, deadline, publishCommand, needsMemory = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4] == '1'

for i, key in ipairs(KEYS) do
  local actual, expected = redis.call('TYPE', key).ok, ARGV[4 + i]
  if actual ~= 'none' and actual ~= expected then
    return redis.error_reply('WRONGTYPE the key ' .. key .. ' holds a ' .. actual .. ', not a ' .. expected)
  end
end

local function replaceTime(arg)
  if timeToken == '' then return arg end
  local first, last = string.find(arg, timeToken, 1, true)
  if not first then return arg end
  local terminator = string.find(arg, ';', last, true)
  local time = getTimeMillis() + tonumber(string.sub(arg, last + 1, terminator - 1))
  return string.sub(arg, 1, first - 1) .. string.format('%.0f', time) .. string.sub(arg, terminator + 1)
end

local position = 4 + #KEYS
local function readArg()
  position = position + 1
  return ARGV[position]
end

local function readList()
  local list = {}
  for i = 1, tonumber(readArg()) do list[i] = replaceTime(readArg()) end
  return list
end

local function readCommand()
  local command = readList()
  command[2] = KEYS[tonumber(command[2])]
  return command
end

if deadline > 0 and getTimeMillis() >= deadline then return 0 end
for _ = 1, tonumber(readArg()) do
  local reply, matched = redis.call(unpack(readCommand())), false
  if type(reply) == 'number' then reply = string.format('%.0f', reply) end
  reply = reply and '=' .. reply or ''
  for _, accepted in ipairs(readList()) do matched = matched or accepted == reply end
  if not matched then return 0 end
end
if position == #ARGV then return 1 end

-- Everything that can be rejected comes before the first write.
local messages, writes, expiries, denied = {}, {}, {}, nil
local function checkACL(...)
  if redis.acl_check_cmd and not denied and not redis.acl_check_cmd(...) then denied = ... end
end
for i = 1, tonumber(readArg()) do
  local header = readList()
  messages[i] = {channel = header[1], required = header[2] == '1', payloads = readList()}
end
for i = 1, tonumber(readArg()) do
  writes[i] = readCommand()
  checkACL(unpack(writes[i]))
end
for i = 1, tonumber(readArg()) do
  local indexes = readList()
  expiries[i] = {key = KEYS[tonumber(indexes[1])], deadlines = KEYS[tonumber(indexes[2])]}
  getTimeMillis() -- an ACL can deny TIME too
  checkACL('ZRANGE', expiries[i].deadlines, '-1', '-1')
  checkACL('PERSIST', expiries[i].key)
  checkACL('PEXPIRE', expiries[i].key, '1')
end
if denied then return redis.error_reply('NOPERM the commit needs the command ' .. denied) end
if needsMemory then checkMemoryLimit() else bypassMemoryLimit() end

local result = 1
for _, message in ipairs(messages) do
  for _, payload in ipairs(message.payloads) do
    if type(redis.pcall(publishCommand, message.channel, payload)) ~= 'number' then
      if message.required then
        return redis.error_reply('NOPERM the commit needs ' .. publishCommand .. ' on the channel ' .. message.channel)
      end
      result = 2
      break
    end
  end
end

for i, command in ipairs(writes) do
  -- The error is returned and not raised, so that it is recorded and a resend repeats no write.
  local reply = redis.pcall(unpack(command))
  if type(reply) == 'table' and reply.err then
    return redis.error_reply('ERR the commit stopped after ' .. i - 1 .. ' writes, at ' .. command[1] .. ': ' .. reply.err)
  end
end
for _, expiry in ipairs(expiries) do
  local lastDeadline = redis.call('ZRANGE', expiry.deadlines, -1, -1, 'WITHSCORES')[2]
  if lastDeadline == 'inf' then
    redis.call('PERSIST', expiry.key)
  elseif lastDeadline then
    redis.call('PEXPIRE', expiry.key, string.format('%.0f', math.max(tonumber(lastDeadline) - getTimeMillis(), 1)))
  end
end
return result
