-- Grants the claim on a missing field, unless another owner has it.
-- ARGV from 4: field, owner, lease in milliseconds, and optionally a stored value
-- that the caller cannot decode, which counts as missing.
-- Returns the two flags and then 0 if the field has a value, 1 for a grant, or 2
-- and the remaining milliseconds of the other owner's claim.
local field, caller = ARGV[4], ARGV[5]
local value = getValue(field)
if value and value ~= ARGV[7] then return {0, 0, 0} end
local owner, deadline = getClaim(claims, field)
if owner and owner ~= caller and deadline > getTimeMillis() then return {0, 0, 2, deadline - getTimeMillis()} end
setClaim(claims, field, caller, ARGV[6])
if hasClaims then
  -- Continuous loading keeps the hash alive, so each grant samples it for expired claims.
  for _, otherField in ipairs(call('HRANDFIELD', claims, 2)) do
    local _, otherDeadline = getClaim(claims, otherField)
    if not otherDeadline or otherDeadline <= getTimeMillis() then call('HDEL', claims, otherField) end
  end
end
return {0, 0, 1}
