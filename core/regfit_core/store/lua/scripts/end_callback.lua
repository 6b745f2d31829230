#!lua flags=allow-oom
-- Records the outcome of delivery `attempt` of job `id`'s callback. `cause` is '' on success.
local id, attempt, cause, is_final = unpack(ARGV)

local FIRST_DELAY_MS, MAX_DELAY_MS, RETRY_PERIOD_MS = 1000, 3600 * 1000, 24 * 3600 * 1000

local is_superseded = cause ~= '' and get_job_field(id, 'callback_attempts') ~= attempt
if is_superseded or get_job_field(id, 'callback_status') ~= 'pending' then
  return
end

if cause == '' then
  redis.call('HSET', KEY.JOB .. id, 'callback_status', 'delivered', 'callback_delivered_at', now)
  redis.call('HDEL', KEY.JOB .. id, 'callback_error')
else
  redis.call('HSET', KEY.JOB .. id, 'callback_error', cause)
  if is_final == '0' and now - get_job_field(id, 'callback_started_at') < RETRY_PERIOD_MS then
    local delay_ms = math.min(FIRST_DELAY_MS * 2 ^ (attempt - 1), MAX_DELAY_MS)
    redis.call('ZADD', KEY.OUTBOX, now + delay_ms, id)
    return
  end
  redis.call('HSET', KEY.JOB .. id, 'callback_status', 'failed')
end
redis.call('ZREM', KEY.OUTBOX, id)
if get_job_field(id, 'deleted') then
  delete_job(id)
end
