-- An exclusive lock is Redisson's: a hash of one field, owner -> hold count, with a TTL.
--
-- Redisson reads a key without a TTL as acquired, so the key stays evictable. If the server
-- may evict, the holder is also in the slot's backup: a hash of lock key -> "deadline owner"
-- with no TTL. Otherwise the backup argument is nil.

-- getBackupHolder returns the owner and its remaining time, unless the backup has no live one.
local function getBackupHolder(key, backup)
  local entry = backup and call('hget', backup, key)
  if not entry then return end
  local deadline, owner = string.match(entry, '^(%d+) (.*)$')
  local remaining = tonumber(deadline) - getTimeMillis()
  if remaining >= 0 then return owner, remaining end
end

-- getHolder returns the owner and its remaining time, false if the lock is free, or nil if the key is no such lock.
local function getHolder(key, backup)
  local size = callIfType('hlen', key)
  if size == 0 then
    local owner, remaining = getBackupHolder(key, backup)
    return owner or false, remaining
  end
  if size ~= 1 then return nil end
  local field = call('hgetall', key)
  if not string.find(field[2], '^%d+$') or not string.find(field[1], ':%-?%d') then return nil end
  return field[1], call('pttl', key)
end

-- getObstacle returns nothing if the lock is free, OK if id has it already, BUSY
-- with the remaining time, or WRONG_TYPE.
local function getObstacle(key, backup, id)
  local owner, remaining = getHolder(key, backup)
  if owner == false then return end
  if owner == nil then return WRONG_TYPE end
  if owner == id then return OK end
  return BUSY, remaining + 1
end

local function writeBackup(key, backup, id, ttl)
  return call('hset', backup, key, string.format('%.0f ', getTimeMillis() + ttl) .. id)
end

local function grant(key, backup, id, ttl)
  call('hset', key, id, '1')
  call('pexpire', key, ttl)
  if backup and writeBackup(key, backup, id, ttl) == 1 and call('hlen', backup) > 1 then
    -- Each new entry samples three, so those of crashed holders cannot accumulate.
    local sample = call('hrandfield', backup, 3, 'withvalues')
    for i = 1, #sample, 2 do
      if tonumber(string.match(sample[i + 1], '^%d+')) < getTimeMillis() then call('hdel', backup, sample[i]) end
    end
  end
end

