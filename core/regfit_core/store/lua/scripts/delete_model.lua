#!lua flags=allow-oom
-- Deletes the model given by its id, or by its name and version.
-- Returns its id, the aliases that prevent the deletion, or false if it does not exist.
local id = #ARGV == 1 and ARGV[1] or find_model_id(ARGV[1], ARGV[2])
if not id or redis.call('EXISTS', KEY.MODEL .. id) == 0 then
  return false
end

local name = redis.call('HGET', KEY.MODEL .. id, 'name')
local aliases = list_aliases(id, name)
if #aliases > 0 then
  return aliases
end

delete_record(KEY.MODEL, id)
request_compaction()
redis.call('ZREM', KEY.MODELS, id)
record_change(name, id)
if name then
  redis.call('ZREM', KEY.VERSIONS .. name, id)
  local latest = redis.call('ZRANGE', KEY.VERSIONS .. name, -1, -1)[1]
  if latest then
    redis.call('HSET', KEY.ALIASES .. name, LATEST, latest)
  else
    redis.call('DEL', KEY.ALIASES .. name)
    redis.call('ZREM', KEY.NAMES, name)
  end
end
return id
