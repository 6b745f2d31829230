#!lua flags=allow-oom
-- Records a worker's heartbeat, renews its leases and sweeps what has expired.
-- Returns the values of leases.MaintenanceResult.
local worker, retention_ms = ARGV[1], tonumber(ARGV[2])
local queues, leases, pool = cjson.decode(ARGV[3]), cjson.decode(ARGV[4]), cjson.decode(ARGV[5])

-- Every write costs an fsync, so heartbeats and renewals are rate-limited.
local HEARTBEAT_INTERVAL_MS = 2000
local RENEWAL_INTERVAL_MS = 1000
-- No heartbeat from any worker for OUTAGE_MS suggests that Redis itself was unavailable. Healthy
-- workers then get GRACE_MS to renew their leases.
local OUTAGE_MS = 3000
local GRACE_MS = 2000
-- A short job that has run for OVERRUN_MS makes way for one that has waited for MAX_SHORT_WAIT_MS.
local OVERRUN_MS = 1500
local MAX_SHORT_WAIT_MS = 200

local last_heartbeat = tonumber(redis.call('ZRANGE', KEY.WORKERS, -1, -1, 'WITHSCORES')[2]) or 0
if now - last_heartbeat > OUTAGE_MS then
  for _, id in ipairs(redis.call('ZRANGE', KEY.LEASES, 0, -1)) do
    redis.call('ZADD', KEY.LEASES, 'GT', now + GRACE_MS, id)
  end
end

if now - (tonumber(redis.call('ZSCORE', KEY.WORKERS, worker)) or 0) >= HEARTBEAT_INTERVAL_MS then
  redis.call('ZADD', KEY.WORKERS, now, worker)
  for _, dead_worker in ipairs(list_expired(KEY.WORKERS, now - WORKER_TIMEOUT_MS)) do
    redis.call('ZREM', KEY.WORKERS, dead_worker)
    redis.call('SREM', KEY.FAULTY_WORKERS, dead_worker)
  end
end
redis.call(pool.is_faulty and 'SADD' or 'SREM', KEY.FAULTY_WORKERS, worker)

local function has_waiting_short_job()
  for _, queue in ipairs(queues) do
    if is_short_queue(queue) and now - select(2, peek_queue(queue)) > MAX_SHORT_WAIT_MS then
      return true
    end
  end
end

-- Moves the worker's newest short job to the long queue, if even that one has overrun.
local function demote_overrunning_job()
  local newest_id, newest_start = nil, 0
  for _, lease in ipairs(leases) do
    if not holds_lease(lease.job_id, lease.token) then
      return
    end
    local started_at = tonumber(get_job_field(lease.job_id, 'started_at'))
    if is_short_queue(get_job_field(lease.job_id, 'queue')) and started_at > newest_start then
      newest_id, newest_start = lease.job_id, started_at
    end
  end
  if newest_id and now - newest_start > OVERRUN_MS then
    assign_queue(newest_id, get_job_field(newest_id, 'type'))
    requeue_job(newest_id)
  end
end

if pool.is_full and not pool.is_faulty and has_waiting_short_job() then
  demote_overrunning_job()
end

local revoked_tokens = {}
for _, lease in ipairs(leases) do
  local id = lease.job_id
  if holds_lease(id, lease.token) then
    if lease.is_frozen then
      redis.call('HSETNX', KEY.JOB .. id, 'frozen', 1)
    else
      redis.call('HDEL', KEY.JOB .. id, 'frozen')
    end
    local timeout_s = tonumber(get_job_field(id, 'timeout_s'))
    if now - get_job_field(id, 'started_at') > timeout_s * 1000 then
      revoke_lease(id)
      fail_job(id, 'timeout', 'The job did not end within its timeout_s of ' .. timeout_s
        .. ' s. Raise timeout_s, or submit a smaller job.')
    elseif redis.call('ZSCORE', KEY.LEASES, id) - now <= LEASE_MS - RENEWAL_INTERVAL_MS then
      redis.call('ZADD', KEY.LEASES, now + LEASE_MS, id)
    end
  end
  if get_job_field(id, 'token') ~= lease.token then
    table.insert(revoked_tokens, lease.token)
  end
end

local expired_job_ids = list_expired(KEY.LEASES, now)
for _, id in ipairs(expired_job_ids) do
  if job_exists(id) then
    record_lost_attempt(id)
  else
    delete_job(id)
  end
end

sweep_expired_data()
for _, id in ipairs(list_expired(KEY.ENDED, now - retention_ms)) do
  delete_job(id)
end

local missing_task_counts, next_job_ids = {}, {}
for i, queue in ipairs(queues) do
  missing_task_counts[i] = math.max(0, count_missing_tasks(queue))
  next_job_ids[i] = peek_queue(queue)
end
return {revoked_tokens, expired_job_ids, missing_task_counts, next_job_ids}
