-- Returns (owner, remaining time) for each holder with the access mode in ARGV[2], or WRONG_TYPE.
if not removeExpired(KEYS[1]) then return WRONG_TYPE end
local shared = ARGV[2] == 'r'
local holders = call('zrangebyscore', KEYS[1], shared and 1 or '-inf', shared and '+inf' or -1, 'withscores')
for i = 2, #holders, 2 do holders[i] = math.abs(tonumber(holders[i])) - getTimeMillis() end
return holders
