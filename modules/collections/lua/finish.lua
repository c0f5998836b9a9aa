-- Releases a claim. The loaded value is stored only if the field is still missing and the
-- caller still has the claim, which shows that nothing was removed meanwhile.
-- ARGV from 4: field and owner. After a successful load also expiry, value and
-- optionally the undecodable value to replace.
-- Returns the two flags and then 0 and the field's present value, 1 if the loaded value was stored, or 2.
local field, expiry = ARGV[4], ARGV[6]
local isOwner = getClaim(claims, field) == ARGV[5]
if isOwner then call('HDEL', claims, field) end
wakeLoadWaiters(field)
if not expiry then return {0, publishDenied, 2} end
local current = getValue(field)
if current == ARGV[7] and not isCache then
  applyChange(field, KEEP_EXPIRY, current) -- a replay must write, or WAIT would have nothing to confirm
end
if current and current ~= ARGV[8] then return {0, publishDenied, 0, current} end
if not isOwner then return {0, publishDenied, 2} end
-- Local caches hold only entries that exist, so only a replacement invalidates them.
local err = current and invalidateField(field)
if err then return err end
applyChange(field, expiry, ARGV[7])
return {updateExpiry(), publishDenied, 1}
