#!lua
-- Sets the format to ARGV[1], which stops every other script, if the store is empty.
-- Returns whether it was.
if get_stored_bytes() > 0 then
  return false
end
redis.call('SET', KEY.FORMAT, ARGV[1])
return true
