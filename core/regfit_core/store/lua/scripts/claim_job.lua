#!lua flags=allow-oom
-- Leases the oldest queued job of `queue` to `token`; a repeated `token` gets the same job.
-- Returns its id, attempt number, request and opened dataset, or false.
local queue, token = unpack(ARGV)

local function grant_lease(id)
  redis.call('ZADD', KEY.LEASES, now + LEASE_MS, id)
  local fields = redis.call('HMGET', KEY.JOB .. id, 'attempts', 'request', 'dataset')
  return {id, fields[1], fields[2], open_dataset(fields[3])}
end

for _, id in ipairs(redis.call('ZRANGE', KEY.LEASES, 0, -1)) do
  if get_job_field(id, 'token') == token then
    return grant_lease(id)
  end
end

local id = redis.call('ZPOPMIN', get_queue_key(KEY.PENDING, queue))[1]
while id and not job_exists(id) do
  delete_job(id)
  id = redis.call('ZPOPMIN', get_queue_key(KEY.PENDING, queue))[1]
end
if not id then
  return false
end
redis.call('HSET', KEY.JOB .. id, 'status', 'running', 'token', token, 'started_at', now)
redis.call('HINCRBY', KEY.JOB .. id, 'attempts', 1)
return grant_lease(id)
