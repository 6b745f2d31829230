#!lua flags=no-writes
-- Returns a JSON array of [key, type, value, expiry time] for the keys in ARGV that exist. With no
-- ARGV, returns that for every key but the bulk: chunks, models and ended jobs.
local READ_COMMANDS = {
  string = {'GET'}, hash = {'HGETALL'}, set = {'SMEMBERS'}, list = {'LRANGE', 0, -1},
  zset = {'ZRANGE', 0, -1, 'WITHSCORES'},
}
local entries = {}

-- Streams only signal changes to running processes, so they are left out.
local function read_key(key)
  local key_type = redis.call('TYPE', key).ok
  local command = READ_COMMANDS[key_type]
  if command then
    local value = redis.call(command[1], key, unpack(command, 2))
    -- As a string, since cjson would round it.
    local expiry_time = string.format('%d', redis.call('PEXPIRETIME', key))
    table.insert(entries, cjson.encode({key, key_type, value, expiry_time}))
  end
end

local function is_bulk(key)
  local prefix, id = key:match('^([^:]*:[^:]*:)(.*)')
  return prefix == KEY.CHUNK or prefix == KEY.MODEL
    or (prefix == KEY.JOB and redis.call('ZSCORE', KEY.ENDED, id))
end

for _, key in ipairs(ARGV) do
  read_key(key)
end
local cursor = #ARGV > 0 and '0'
while cursor ~= '0' do
  local reply = redis.call('SCAN', cursor or '0', 'MATCH', 'regfit:*', 'COUNT', 1000)
  cursor = reply[1]
  for _, key in ipairs(reply[2]) do
    if not is_bulk(key) then
      read_key(key)
    end
  end
end
return '[' .. table.concat(entries, ',') .. ']'
