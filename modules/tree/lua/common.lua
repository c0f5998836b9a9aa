-- The start of every script that reads or changes nodes. docs/tree.md describes the layout.
local nodes, children, sessions, owned, log = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local publishCommand, channel, history = ARGV[1], ARGV[2], tonumber(ARGV[3])

local BATCH_SIZE = 256
local HISTORY_BYTES = 32 * 1024 * 1024
local PERSISTENT = '-'

local time = redis.call('TIME')
local nowMicros = time[1] * 1000000 + time[2]
local nowMillis = math.floor(nowMicros / 1000)

-- If the nodes were deleted or evicted, the other keys describe nodes that do not exist.
if redis.call('EXISTS', nodes) == 0 and redis.call('EXISTS', children, owned, log) > 0 then
  redis.call('UNLINK', children, owned, log)
end

-- Lua's own conversion keeps only 14 digits.
local function formatInt(n) return string.format('%.0f', n) end

-- getStat returns a node's version, first version and session, or nothing.
local function getStat(path)
  local stat = redis.call('HGET', nodes, 's' .. path)
  if stat then return string.match(stat, '^(%S+) (%S+) (%S+)$') end
  if path == '/' then return '0', '0', PERSISTENT end
end

-- splitPath returns the parent, which is '' for the root, and the name.
local function splitPath(path)
  local index = #path - string.find(string.reverse(path), '/', 1, true) + 1
  return string.sub(path, 1, index - 1), string.sub(path, index + 1)
end

-- No path contains '//', so the entries of one parent are adjacent in the index of children.
local function buildIndexEntry(path)
  local parent, name = splitPath(path)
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

-- logChange appends a change to the log, and returns the node's new stat. Revisions follow the
-- clock, so that they do not repeat after the history is flushed or rewound.
local headers, changedPath = {}, ''
local function logChange(kind, path, created, session, data)
  local h = loadHead()
  local revision = formatInt(math.max(h.revision + 1, nowMicros))
  local stat = revision .. ' ' .. (created or revision) .. ' ' .. session
  local header = kind .. ' ' .. h.revision .. ' ' .. stat .. ' ' .. path
  local size = #header + 1 + #data
  h.length = redis.call('RPUSH', log, header .. '\n' .. data)
  if h.length == 1 then h.bytes = 0 end
  h.revision, h.changes, h.bytes = revision, h.changes + 1, h.bytes + size
  h.lag = h.lag + math.max(size, math.ceil(HISTORY_BYTES / history))
  headers[#headers + 1] = header
  changedPath = #headers == 1 and path or ''
  return stat
end

local function removeNode(path, created, session)
  -- A full server checks only a script's first write, and allows HDEL.
  redis.call('HDEL', nodes, 's' .. path, 'd' .. path, 'q' .. path)
  redis.call('ZREM', children, buildIndexEntry(path))
  if session ~= PERSISTENT then redis.call('ZREM', owned, session .. path) end
  logChange('d', path, created, session, '')
end

-- publishChanges trims the log, saves its head and wakes the watchers: those of the one changed path, or all.
local function publishChanges()
  if #headers == 0 then return end
  for _ = 1, 4 * BATCH_SIZE do
    if head.length <= 1 or (head.length <= history and head.bytes <= HISTORY_BYTES) then break end
    head.length, head.bytes = head.length - 1, head.bytes - #redis.call('LPOP', log)
  end
  -- A reader that has missed a header must advance before the log is trimmed past it.
  if head.lag >= HISTORY_BYTES / 8 then changedPath = '' end
  if changedPath == '' then head.lag = 0 end
  redis.call('HSET', nodes, 'revision', head.revision, 'changes', formatInt(head.changes),
    'log-bytes', formatInt(head.bytes), 'log-lag', formatInt(head.lag))
  redis.pcall(publishCommand, channel, table.concat(headers, '\n'))
  redis.pcall(publishCommand, channel, changedPath)
end

-- removeExpiredSessions removes one batch of expired sessions and their nodes. It returns the
-- milliseconds until the next session may expire, 0 if expired ones remain, or -1 if there is none.
local function removeExpiredSessions()
  local budget = BATCH_SIZE
  while true do
    local first = redis.call('ZRANGE', sessions, 0, 0, 'WITHSCORES')
    if #first == 0 then return -1 end
    local id, remaining = first[1], first[2] - nowMillis
    if remaining > 0 then return remaining end
    if budget <= 0 then return 0 end
    redis.call('HDEL', nodes, 'e' .. id)
    local members = redis.call('ZRANGEBYLEX', owned, '[' .. id .. '/', '(' .. id .. '0', 'LIMIT', 0, budget)
    for _, member in ipairs(members) do
      local path = string.sub(member, #id + 1)
      local _, created, session = getStat(path)
      if session == id then removeNode(path, created, id) else redis.call('ZREM', owned, member) end
    end
    if #members < budget then
      redis.call('ZREM', sessions, id)
    else
      redis.call('ZADD', sessions, 0, id) -- partly removed, so it must stay expired if the clock steps back
    end
    budget = budget - #members - 1
  end
end

-- runOperation calls operation once the tree has no node of an expired session. Until then the status is 'again'.
local function runOperation(operation)
  local reply = removeExpiredSessions() == 0 and {'again'} or operation()
  publishChanges()
  return reply
end
