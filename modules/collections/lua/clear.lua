local err = invalidateField(nil)
if err then return err end
clearEntries()
return {0, publishDenied}
