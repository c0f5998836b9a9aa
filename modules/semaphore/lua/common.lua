-- A semaphore is one sorted set with two members for each permit:
--   <id>             scored with its deadline, in ms of the server's clock
--   limit:<id>       scored with minus the limit that its holder asked for
-- and two for the first waiter of each client:
--   wait:<id>        scored with its ticket
--   limit:wait:<id>  scored with minus its deadline
-- Deadlines are above MIN_TIME, and limits and tickets are below it. Format 1 has no
-- waiters, and removes these two members as an expired permit.
local MIN_TIME = 2 ^ 39
local mayEvict, now = ARGV[1] == '1', getTimeMillis()

-- A permit is live up to and including its deadline.
local function isLive(key, id)
  local deadline = redis.pcall('ZSCORE', key, id)
  return type(deadline) == 'string' and tonumber(deadline) >= now
end

