-- A job is queued (in its queue's PENDING), running (in LEASES) or ended (in ENDED). Its `token`
-- is the fencing token of the attempt that runs it or ended it. Revoking a lease deletes it.

local LEASE_MS = 6000
local WORKER_TIMEOUT_MS = 6000
local MAX_ATTEMPTS = 3
-- Waiters reread the job every half second, so the stream can expire early.
local END_STREAM_TTL_MS = 10000

local SUMMARY_FIELDS = {
  'id', 'type', 'status', 'headline', 'progress', 'attempts', 'created_at', 'started_at',
  'finished_at', 'error', 'warnings', 'model_id', 'frozen', 'callback_url', 'callback_status',
  'callback_attempts', 'callback_error', 'callback_delivered_at',
}
-- Any other field of a job's hash is an output, which its type defines.
local COMMON_FIELDS = {
  'request', 'timeout_s', 'dataset', 'bytes', 'token', 'key_digest', 'body_digest', 'queue',
  'callback_started_at', 'deleted', unpack(SUMMARY_FIELDS),
}

local function get_job_field(id, field)
  return redis.call('HGET', KEY.JOB .. id, field)
end

-- An index may name a job whose hash is gone, evicted or deleted by hand.
local function job_exists(id)
  return redis.call('HEXISTS', KEY.JOB .. id, 'id') == 1
end

-- Each queue has its own PENDING and TASKS.
local function get_queue_key(key, queue)
  return (not queue or queue == DEFAULT_JOB_TYPE) and key or key .. ':' .. queue
end

local function is_short_queue(queue)
  return queue and queue:sub(-#SHORT_SUFFIX) == SHORT_SUFFIX
end

local function get_pending_key(id)
  return get_queue_key(KEY.PENDING, get_job_field(id, 'queue'))
end

local function assign_queue(id, queue)
  redis.call('HSET', KEY.JOB .. id, 'queue', queue)
  if queue ~= DEFAULT_JOB_TYPE then
    redis.call('SADD', KEY.QUEUES, queue)
  end
end

-- The id of the oldest job in `queue` and its creation time; or false and now.
local function peek_queue(queue)
  local id = redis.call('ZRANGE', get_queue_key(KEY.PENDING, queue), 0, 0)[1] or false
  return id, id and tonumber(get_job_field(id, 'created_at')) or now
end

-- The number of jobs in all queues, and the creation time of the oldest.
local function measure_queue()
  local count, oldest = 0, now
  for _, queue in ipairs({DEFAULT_JOB_TYPE, unpack(redis.call('SMEMBERS', KEY.QUEUES))}) do
    count = count + redis.call('ZCARD', get_queue_key(KEY.PENDING, queue))
    oldest = math.min(oldest, select(2, peek_queue(queue)))
  end
  return count, oldest
end

local function count_missing_tasks(queue)
  return redis.call('ZCARD', get_queue_key(KEY.PENDING, queue))
    - redis.call('LLEN', get_queue_key(KEY.TASKS, queue))
end

-- The workers with a recent heartbeat: the healthy ones, and the faulty ones.
local function list_live_workers()
  local healthy, faulty = {}, {}
  for _, worker in ipairs(
      redis.call('ZRANGE', KEY.WORKERS, now - WORKER_TIMEOUT_MS, '+inf', 'BYSCORE')) do
    local is_faulty = redis.call('SISMEMBER', KEY.FAULTY_WORKERS, worker) == 1
    table.insert(is_faulty and faulty or healthy, worker)
  end
  return healthy, faulty
end

local function list_output_fields(id)
  local common, outputs = ' ' .. table.concat(COMMON_FIELDS, ' ') .. ' ', {}
  for _, field in ipairs(redis.call('HKEYS', KEY.JOB .. id)) do
    if not common:find(' ' .. field .. ' ', 1, true) then
      table.insert(outputs, field)
    end
  end
  return outputs
end

-- `outputs` is a JSON object whose values are JSON strings.
local function set_outputs(id, outputs)
  for field, value in pairs(cjson.decode(outputs)) do
    redis.call('HSET', KEY.JOB .. id, field, value)
  end
end

-- SUMMARY_FIELDS and the fields in `...`, as a flat list of names and values.
local function summarize_job(id, ...)
  local names, fields = {...}, {}
  for _, name in ipairs(SUMMARY_FIELDS) do
    table.insert(names, name)
  end
  if get_job_field(id, 'status') == 'queued' then
    local healthy, faulty = list_live_workers()
    local rank = redis.call('ZRANK', get_pending_key(id), id) or 0
    fields = {'queue_position', rank + 1, 'healthy_workers', #healthy, 'faulty_workers', #faulty}
  end
  for i, value in ipairs(redis.call('HMGET', KEY.JOB .. id, unpack(names))) do
    if value then
      table.insert(fields, names[i])
      table.insert(fields, value)
    end
  end
  return fields
end

-- The job's summary and outputs, then its model's document, name and version if any; or false.
local function describe_job(id, include_deleted)
  if not job_exists(id) or (not include_deleted and get_job_field(id, 'deleted')) then
    return false
  end
  local model_id = get_job_field(id, 'model_id')
  local model = model_id
    and redis.call('HMGET', KEY.MODEL .. model_id, 'document', 'name', 'version')
  return {summarize_job(id, unpack(list_output_fields(id))), model and model[1] and model}
end

-- The job created with an Idempotency-Key, 'key_reused' if its body differed, or false.
local function replay_job(key_digest, body_digest)
  local id = key_digest ~= '' and redis.call('GET', KEY.IDEMPOTENCY .. key_digest)
  if id and job_exists(id) and get_job_field(id, 'body_digest') ~= body_digest then
    return 'key_reused'
  end
  return id and describe_job(id)
end

local function holds_lease(id, token)
  return get_job_field(id, 'token') == token and get_job_field(id, 'status') == 'running'
end

local function revoke_lease(id)
  redis.call('HDEL', KEY.JOB .. id, 'token')
end

local function end_job(id, status)
  local key, bytes = KEY.JOB .. id, 0
  for _, field in ipairs({'warnings', 'error', unpack(list_output_fields(id))}) do
    bytes = bytes + redis.call('HSTRLEN', key, field)
  end
  redis.call('HSET', key, 'status', status, 'finished_at', now)
  redis.call('HDEL', key, 'frozen')
  redis.call('HINCRBY', key, 'bytes', bytes)
  charge_quota(bytes)
  redis.call('ZREM', get_pending_key(id), id)
  redis.call('ZREM', KEY.LEASES, id)
  redis.call('ZADD', KEY.ENDED, now, id)
  redis.call('HINCRBY', KEY.TOTALS, status, 1)
  release_dataset(get_job_field(id, 'dataset'))
  if get_job_field(id, 'callback_url') then
    redis.call('ZADD', KEY.OUTBOX, now, id)
  end
  redis.call('XADD', KEY.JOB_END .. id, '*', 'status', status)
  redis.call('PEXPIRE', KEY.JOB_END .. id, END_STREAM_TTL_MS)
end

local function fail_job(id, code, message)
  redis.call('HSET', KEY.JOB .. id, 'error', cjson.encode({code = code, message = message}))
  end_job(id, 'failed')
end

-- Queues the job at the position of its submission, without any earlier attempt's state.
local function enqueue_job(id)
  redis.call('HSET', KEY.JOB .. id, 'status', 'queued', 'progress', 0)
  redis.call('HDEL', KEY.JOB .. id, 'token', 'started_at', 'frozen', unpack(list_output_fields(id)))
  redis.call('ZREM', KEY.LEASES, id)
  redis.call('ZADD', get_pending_key(id), redis.call('ZSCORE', KEY.JOBS, id), id)
end

-- Queues a running job again, without counting its attempt.
local function requeue_job(id)
  redis.call('HINCRBY', KEY.JOB .. id, 'attempts', -1)
  enqueue_job(id)
end

local function record_lost_attempt(id)
  redis.call('HINCRBY', KEY.TOTALS, 'lost_attempts', 1)
  if tonumber(get_job_field(id, 'attempts')) < MAX_ATTEMPTS then
    return enqueue_job(id)
  end
  revoke_lease(id)
  fail_job(id, 'worker_lost', 'The worker died or stalled on each of ' .. MAX_ATTEMPTS
    .. ' attempts. It may have run out of memory: submit a smaller job, or give it more memory.')
end

-- A job with a pending callback is only hidden, and end_callback.lua deletes it.
local function delete_job(id)
  local key_digest = get_job_field(id, 'key_digest')
  if key_digest then
    redis.call('DEL', KEY.IDEMPOTENCY .. key_digest)
    redis.call('HDEL', KEY.JOB .. id, 'key_digest')
  end
  for _, index in ipairs({KEY.JOBS, KEY.LEASES, KEY.ENDED}) do
    redis.call('ZREM', index, id)
  end
  if get_job_field(id, 'callback_status') == 'pending' then
    redis.call('HSET', KEY.JOB .. id, 'deleted', 1)
    return
  end
  refund_quota(get_job_field(id, 'bytes') or 0)
  redis.call('DEL', KEY.JOB .. id, KEY.JOB_END .. id)
  redis.call('ZREM', KEY.OUTBOX, id)
end
