#!lua flags=allow-oom
-- Removes `alias` of `name`. Returns whether it existed.
local name, alias = unpack(ARGV)

if redis.call('HDEL', KEY.ALIASES .. name, alias) == 0 then
  return false
end
record_change(name)
return true
