-- KEYS: lock[, backup], for each lease in turn. ARGV: id, ttl.
local renewed, keyCount = {}, mayEvict and 2 or 1
for i = 1, #KEYS / keyCount do
  local key, backup = KEYS[keyCount * (i - 1) + 1], mayEvict and KEYS[2 * i] or nil
  local id, ttl = ARGV[2 * i], ARGV[2 * i + 1]
  renewed[i] = 0
  if callIfType('hexists', key, id) == 1 or backup and getHolder(key, backup) == id then
    renewed[i] = 1
    -- PEXPIRE comes first because a full server allows it. It finds no key after an eviction.
    if call('pexpire', key, ttl) == 0 then
      grant(key, backup, id, ttl)
    elseif backup then
      writeBackup(key, backup, id, ttl)
    end
  end
end
return renewed
