#!lua flags=allow-oom
-- Leases up to `limit` due callbacks for `lease_ms`. Returns the descriptions of their jobs.
local limit, lease_ms = tonumber(ARGV[1]), tonumber(ARGV[2])

local jobs = {}
for _, id in ipairs(redis.call('ZRANGE', KEY.OUTBOX, '-inf', now, 'BYSCORE', 'LIMIT', 0, limit)) do
  if job_exists(id) then
    redis.call('ZADD', KEY.OUTBOX, now + lease_ms, id)
    redis.call('HINCRBY', KEY.JOB .. id, 'callback_attempts', 1)
    redis.call('HSETNX', KEY.JOB .. id, 'callback_started_at', now)
    table.insert(jobs, describe_job(id, true))
  else
    delete_job(id)
  end
end
return jobs
