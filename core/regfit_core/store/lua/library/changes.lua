-- The entry of CHANGES at position n has the id 0-n.

local MAX_CHANGES = 1000

-- Call it whenever a reference may resolve differently. Either argument may be false or nil.
local function record_change(name, deleted_id)
  redis.call('XADD', KEY.CHANGES, 'MAXLEN', MAX_CHANGES, '0-*',
    'name', name or '', 'deleted_id', deleted_id or '')
end

local function get_change_position()
  local entry = redis.call('XREVRANGE', KEY.CHANGES, '+', '-', 'COUNT', 1)[1]
  return entry and tonumber(entry[1]:sub(3)) or 0
end

local function renew_subscriber_lease(subscriber, lease_s)
  redis.call('HSET', KEY.SUBSCRIBER_LEASES, subscriber,
    string.format('%.0f %.0f', now, now + lease_s * 1000))
end

-- `position`, by default the last, and the subscribers that have not reached it, each as
-- {name, ms since it renewed its lease, ms until that expires}.
local function list_lagging_subscribers(position)
  position = position or get_change_position()
  local lagging = redis.call('ZRANGE', KEY.SUBSCRIBERS, '-inf', '(' .. position, 'BYSCORE')
  for index, name in ipairs(lagging) do
    local lease = redis.call('HGET', KEY.SUBSCRIBER_LEASES, name) or '0 0'
    local renewed_at, expires_at = lease:match('(%d+) (%d+)')
    lagging[index] = {name, now - renewed_at, math.max(expires_at - now, 0)}
  end
  return {position, lagging}
end
