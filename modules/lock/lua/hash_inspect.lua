-- KEYS: lock[, backup]. Returns (owner, remaining time) of the holder, or WRONG_TYPE.
local owner, remaining = getHolder(KEYS[1], KEYS[2])
if owner == nil then return WRONG_TYPE end
return owner and {owner, remaining} or {}
