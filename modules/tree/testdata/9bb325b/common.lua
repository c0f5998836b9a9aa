-- The start of every script that reads or changes nodes. docs/tree.md describes the layout.
local nodes, children, sessions, owned, log = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local publish, channel, history = ARGV[1], ARGV[2], tonumber(ARGV[3])

local BATCH = 256
local HISTORY_BYTES = 32 * 1024 * 1024
local PERSISTENT = '-'

local clock = redis.call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local millis = math.floor(micros / 1000)

-- Lua's own conversion keeps only 14 digits.
local function digits(n) return string.format('%.0f', n) end

-- stat returns a node's version, first version and session, or nothing.
local function stat(path)
  local s = redis.call('HGET', nodes, 's' .. path)
  if s then return string.match(s, '^(%S+) (%S+) (%S+)$') end
  if path == '/' then return '0', '0', PERSISTENT end
end

-- split returns the parent, which is '' for the root, and the name.
local function split(path)
  local at = #path - string.find(string.reverse(path), '/', 1, true) + 1
  return string.sub(path, 1, at - 1), string.sub(path, at + 1)
end

-- No path holds '//', so one parent's entries are adjacent in the index.
local function entry(path)
  local parent, name = split(path)
  return parent .. '//' .. name
end

local head
local function loadHead()
  if not head then
    local h = redis.call('HMGET', nodes, 'revision', 'changes', 'log-bytes', 'log-lag')
    head = {revision = h[1] or '0', changes = tonumber(h[2] or 0), bytes = tonumber(h[3] or 0), lag = tonumber(h[4] or 0)}
  end
  return head
end

-- record logs one change, and returns its revision and the node's new stat. Revisions follow the
-- clock, so that a history which was flushed or rewound does not hand the same ones out again.
local recorded, hint = 0, ''
local function record(kind, path, created, session, data)
  local h = loadHead()
  local revision = digits(math.max(h.revision + 1, micros))
  local s = revision .. ' ' .. (created or revision) .. ' ' .. session
  local change = kind .. ' ' .. h.revision .. ' ' .. s .. ' ' .. path .. '\n' .. data
  h.length = redis.call('RPUSH', log, change)
  if h.length == 1 then h.bytes = 0 end
  h.revision, h.changes, h.bytes = revision, h.changes + 1, h.bytes + #change
  h.lag = h.lag + math.max(#change, math.ceil(HISTORY_BYTES / history))
  recorded = recorded + 1
  hint = recorded == 1 and path or ''
  return s
end

local function add(path, session, data)
  local s = record('c', path, nil, session, data)
  redis.call('HSET', nodes, 's' .. path, s, 'd' .. path, data)
  redis.call('ZADD', children, 0, entry(path))
  if session ~= PERSISTENT then redis.call('ZADD', owned, 0, session .. path) end
  return s
end

local function remove(path, created, session)
  -- The removal comes first, because a server that is out of memory lets such a script go on.
  redis.call('HDEL', nodes, 's' .. path, 'd' .. path, 'q' .. path)
  redis.call('ZREM', children, entry(path))
  if session ~= PERSISTENT then redis.call('ZREM', owned, session .. path) end
  record('d', path, created, session, '')
end

-- flush trims the log, saves its head and wakes the watchers: those of the one changed path, or all.
local function flush()
  if recorded == 0 then return end
  for _ = 1, 4 * BATCH do
    if head.length <= 1 or (head.length <= history and head.bytes <= HISTORY_BYTES) then break end
    head.length, head.bytes = head.length - 1, head.bytes - #redis.call('LPOP', log)
  end
  -- Watchers of quiet paths must move on now and then, or the log would be trimmed past them.
  if head.lag >= HISTORY_BYTES / 8 then hint = '' end
  if hint == '' then head.lag = 0 end
  redis.call('HSET', nodes, 'revision', head.revision, 'changes', digits(head.changes),
    'log-bytes', digits(head.bytes), 'log-lag', digits(head.lag))
  redis.pcall(publish, channel, hint)
  recorded = 0
end

-- reap removes one batch of expired sessions and their nodes. It returns the milliseconds until the
-- next session may expire, 0 if expired ones remain, or -1 if there is none.
local function reap()
  local budget = BATCH
  while true do
    local first = redis.call('ZRANGE', sessions, 0, 0, 'WITHSCORES')
    if #first == 0 then return -1 end
    local id, left = first[1], first[2] - millis
    if left > 0 then return left end
    if budget <= 0 then return 0 end
    local members = redis.call('ZRANGEBYLEX', owned, '[' .. id .. '/', '(' .. id .. '0', 'LIMIT', 0, budget)
    for _, member in ipairs(members) do
      local path = string.sub(member, #id + 1)
      local _, created, session = stat(path)
      if session == id then remove(path, created, id) else redis.call('ZREM', owned, member) end
    end
    if #members < budget then
      redis.call('ZREM', sessions, id)
    else
      redis.call('ZADD', sessions, 0, id) -- half reaped: no clock may bring it back
    end
    budget = budget - #members - 1
  end
end

-- read runs fn only on a tree that holds no dead session's node. Until then the caller is told to ask again.
local function read(fn)
  local reply = reap() == 0 and {'again'} or fn()
  flush()
  return reply
end

-- write is read for changes: a resent call finds its receipt, and gets the first answer.
-- fn returns a status and, optionally, a result.
local function write(fn)
  local receipt, ttl = KEYS[6], ARGV[4]
  local seen = redis.call('GET', receipt)
  if seen then
    redis.call('PEXPIRE', receipt, ttl) -- gives a WAIT behind this call something to wait for
    local at = string.find(seen, ' ', 1, true)
    return {string.sub(seen, 1, at - 1), string.sub(seen, at + 1)}
  end
  return read(function()
    local status, result = fn()
    result = result or ''
    if status ~= 'again' then redis.call('SET', receipt, status .. ' ' .. result, 'PX', ttl) end
    return {status, result}
  end)
end

