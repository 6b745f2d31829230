-- Prepended to every script. Redis does not roll a script back, so each script validates before
-- its first write. Times are milliseconds on Redis's clock.

local stored_format = tonumber(redis.call('GET', KEY.FORMAT))
if stored_format and stored_format > FORMAT then
  return redis.error_reply('NEWER_FORMAT ' .. stored_format)
end

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- The quota charged for a record's keys, small fields and index entries.
local RECORD_BYTES = 1024
-- Bounds the duration of one sweep.
local MAX_SWEPT_MEMBERS = 100

local function get_stored_bytes()
  return tonumber(redis.call('GET', KEY.STORED_BYTES)) or 0
end

local function charge_quota(bytes)
  if stored_format ~= FORMAT then
    redis.call('SET', KEY.FORMAT, FORMAT)
  end
  redis.call('INCRBY', KEY.STORED_BYTES, bytes)
end

local function refund_quota(bytes)
  redis.call('DECRBY', KEY.STORED_BYTES, bytes)
end

local function append_to_index(key, member)
  redis.call('ZADD', key, redis.call('INCR', KEY.SEQUENCE), member)
end

-- Members of a sorted set whose score is at most `deadline`.
local function list_expired(key, deadline)
  return redis.call('ZRANGE', key, '-inf', deadline, 'BYSCORE', 'LIMIT', 0, MAX_SWEPT_MEMBERS)
end

-- Up to `limit` members of a sorted set, descending from `max_score` and mapped by `describe`;
-- then the cursor of the next page, or false.
local function list_page(describe, key, limit, max_score)
  limit = tonumber(limit)
  local entries = redis.call(
    'ZRANGE', key, max_score, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, limit + 1, 'WITHSCORES')
  local items = {}
  for i = 1, math.min(limit, #entries / 2) do
    items[i] = describe(entries[2 * i - 1])
  end
  return {items, #entries > 2 * limit and entries[2 * limit]}
end
