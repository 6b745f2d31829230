local LATEST = 'latest'

-- `...` are further names and values for the hash.
local function commit_model(model, ...)
  commit_record(KEY.MODEL, model, 'summary', model.summary, ...)
  append_to_index(KEY.MODELS, model.id)
end

local function publish_model(id, name)
  local version = redis.call('HINCRBY', KEY.LAST_VERSIONS, name, 1)
  redis.call('HSET', KEY.MODEL .. id, 'name', name, 'version', version)
  redis.call('ZADD', KEY.VERSIONS .. name, version, id)
  redis.call('HSET', KEY.ALIASES .. name, LATEST, id)
  append_to_index(KEY.NAMES, name)
  record_change(name)
  return version
end

local function find_model_id(name, version)
  return redis.call('ZRANGE', KEY.VERSIONS .. name, version, version, 'BYSCORE')[1]
end

local function list_aliases(id, name)
  local aliases = {}
  local entries = name and redis.call('HGETALL', KEY.ALIASES .. name) or {}
  for i = 1, #entries, 2 do
    if entries[i + 1] == id and entries[i] ~= LATEST then
      table.insert(aliases, entries[i])
    end
  end
  return aliases
end

-- Its summary, name, version and aliases.
local function summarize_model(id)
  local fields = redis.call('HMGET', KEY.MODEL .. id, 'summary', 'name', 'version')
  table.insert(fields, list_aliases(id, fields[2]))
  return fields
end

-- The name, its version count, and each alias followed by its version; or false.
local function describe_name(name)
  local aliases = redis.call('HGETALL', KEY.ALIASES .. name)
  for i = 2, #aliases, 2 do
    aliases[i] = redis.call('HGET', KEY.MODEL .. aliases[i], 'version')
  end
  return #aliases > 0 and {name, redis.call('ZCARD', KEY.VERSIONS .. name), aliases}
end
