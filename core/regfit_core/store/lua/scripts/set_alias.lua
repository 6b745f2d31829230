#!lua flags=allow-oom
-- Points `alias` at `version`, if it now points at `expected` (0 for unset, '' for any version).
-- Returns the model's id (false on a mismatch) and the alias's previous version (0 if unset), or
-- false if `version` does not exist.
local name, alias, version, expected = unpack(ARGV)

local id = find_model_id(name, version)
if not id then
  return false
end
local previous_id = redis.call('HGET', KEY.ALIASES .. name, alias)
local previous = previous_id and redis.call('HGET', KEY.MODEL .. previous_id, 'version') or '0'
if expected ~= '' and expected ~= previous then
  return {false, tonumber(previous)}
end
redis.call('HSET', KEY.ALIASES .. name, alias, id)
record_change(name)
return {id, tonumber(previous)}
