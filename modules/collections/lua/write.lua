-- ARGV from 4: precondition, expected value, expiry, then field and value for each change.
-- Only a single change has a precondition.
-- Returns the two flags, 1 if it was applied, and the number of entries that existed.
local precondition, expected, expiry, existingCount = ARGV[4], ARGV[5], ARGV[6], 0
for i = 7, #ARGV, 2 do
  local field, value = ARGV[i], ARGV[i + 1]
  local current = getValue(field)
  if current then existingCount = existingCount + 1 end
  if (precondition == 'absent' and current) or (precondition == 'equal' and current ~= expected)
    or (precondition == 'present' and not current) then
    return {0, 0, 0, existingCount}
  end
  if precondition == 'present' then
    value = current
    bypassMemoryLimit() -- a new TTL needs no memory
  end
  local err = invalidateField(field)
  if err then return err end
  applyChange(field, expiry, value)
end
return {updateExpiry(), publishDenied, 1, existingCount}
