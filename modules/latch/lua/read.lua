-- Returns the count, the generation id or '', and the remaining time in ms.
local count, generation, remaining = readLatch()
if type(count) == 'table' then return count end
return {count or '0', generation or '', remaining}
