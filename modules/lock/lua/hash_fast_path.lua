-- The head of the plain acquire script. Requests for distinct free locks end here, before
-- any function is built, and with one EXISTS for all of them.
if ARGV[1] == '0' and redis.call('exists', unpack(KEYS)) == 0 then
  local call, keys, args, seen, distinct = redis.call, KEYS, ARGV, {}, true
  for i = 1, #keys do
    if seen[keys[i]] then distinct = false end
    seen[keys[i]] = true
  end
  if distinct then
    for i = 1, #keys do
      call('hset', keys[i], args[2 * i + 1], '1')
      call('pexpire', keys[i], args[2 * i + 2])
    end
    return {}
  end
end

