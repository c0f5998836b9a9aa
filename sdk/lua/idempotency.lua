-- Runs a Deduplicated script once, however often it is sent.
--
-- The last key is the idempotency record of one client and slot, a hash:
--   <sequence number>  the encoded result of a request that the client may still resend
--   low                the low-water mark: the client has finished with every lower number
--   epoch              the number of the request that created the record
-- The last four arguments are the request's number, the client's low-water mark,
-- the record's TTL in ms, and the epoch that the record must have, or ''.
--
-- Returns {epoch, result}, or {} if the request may have run and left no result.
local keys, args = {}, {}
for i = 1, #KEYS - 1 do keys[i] = KEYS[i] end
for i = 1, #ARGV - 4 do args[i] = ARGV[i] end
local record = KEYS[#KEYS]
local sequence, clientLow, recordTTL, requiredEpoch = unpack(ARGV, #args + 1)

-- PEXPIRE is a write that a full server allows, and the server checks only a script's first write.
local function bypassMemoryLimit() redis.call('PEXPIRE', record, recordTTL) end

-- Raises an error on a full server, for a script whose first write would be allowed there.
local function checkMemoryLimit()
  redis.call('HSETNX', record, 'low', clientLow)
  bypassMemoryLimit()
end

local function runScript(KEYS, ARGV)
--[[script]]
end

-- encode writes a value as Redis would reply with it: a type byte, a number, a space and the content.
local function encode(value)
  if type(value) == 'string' then return '$' .. #value .. ' ' .. value end
  if type(value) == 'number' then return string.format(':%.0f ', value - math.fmod(value, 1)) end
  if type(value) ~= 'table' then return value and ':1 ' or '_0 ' end
  if value.err then return '-' .. #value.err .. ' ' .. value.err end
  if value.ok then return encode(value.ok) end
  local parts = {}
  for i, element in ipairs(value) do parts[i] = encode(element) end
  return '*' .. #parts .. ' ' .. table.concat(parts)
end

local result, low, epoch = unpack(redis.call('HMGET', record, sequence, 'low', 'epoch'))
if result then
  bypassMemoryLimit() -- a replay must write, or WAIT would have nothing to confirm
  return {epoch, result}
end
low = tonumber(low or clientLow)
if tonumber(sequence) < low or requiredEpoch ~= '' and requiredEpoch ~= epoch then return {} end
if redis.acl_check_cmd and not redis.acl_check_cmd('HSET', record, sequence, '') then
  return redis.error_reply('NOPERM the idempotency record needs the command HSET on ' .. record)
end

result = encode(runScript(keys, args))

bypassMemoryLimit()
-- The deletions are bounded. Later requests work off what a stalled one left behind.
local finished, newLow = {}, math.max(low, math.min(tonumber(clientLow), low + 100))
for number = low, newLow - 1 do finished[#finished + 1] = string.format('%.0f', number) end
if finished[1] then redis.call('HDEL', record, unpack(finished)) end
redis.call('HSET', record, sequence, result, 'low', string.format('%.0f', newLow), 'epoch', epoch or sequence)
if not epoch then redis.call('PEXPIRE', record, recordTTL) end
return {epoch or sequence, result}
