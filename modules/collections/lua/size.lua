-- Returns the two flags, and a cache's live entries by its hash and by its expiry index.
local expiredCount = call('ZCOUNT', expiryIndex, '-inf', formatInt(getTimeMillis()))
return {math.min(expiredCount, 1), 0, math.max(call('HLEN', data) - expiredCount, 0), call('ZCARD', expiryIndex) - expiredCount}
