#!lua
-- Queues a job. Returns its description followed by count_missing_tasks, the description of the
-- earlier job with its Idempotency-Key, or an error code.
local id, job_type, queue,
  webhook_url, -- the job's callback_url, or ''
  headline,    -- JSON: the fields of the spec that the job's document shows
  request,     -- JSON: the spec and the columns to load, for the worker
  timeout_s,   -- of one attempt
  key_digest,  -- of the Idempotency-Key, or ''
  body_digest, -- of the request that carried the key, or ''
  max_queued, quota,
  dataset_id   -- of a stored dataset, or of the record that follows
  = unpack(ARGV, 1, 12)
local inline_datasets = parse_records(13)

local earlier_job = replay_job(key_digest, body_digest)
if earlier_job then
  return earlier_job
end

sweep_expired_data()
local bytes = RECORD_BYTES + #headline + #request + #webhook_url
local error_code = (#inline_datasets == 0 and not describe_dataset(dataset_id) and 'no_dataset')
  or (measure_queue() >= tonumber(max_queued) and 'queue_full')
  or find_write_error(inline_datasets, bytes, quota)
if error_code then
  return error_code
end

if inline_datasets[1] then
  commit_dataset(inline_datasets[1])
end
redis.call('HINCRBY', KEY.DATASET .. dataset_id, 'jobs', 1)
charge_quota(bytes)
redis.call('HSET', KEY.JOB .. id, 'id', id, 'type', job_type, 'headline', headline,
  'request', request, 'timeout_s', timeout_s, 'dataset', dataset_id, 'attempts', 0,
  'created_at', now, 'bytes', bytes)
if key_digest ~= '' then
  redis.call('HSET', KEY.JOB .. id, 'key_digest', key_digest, 'body_digest', body_digest)
  redis.call('SET', KEY.IDEMPOTENCY .. key_digest, id)
end
if webhook_url ~= '' then
  redis.call('HSET', KEY.JOB .. id, 'callback_url', webhook_url, 'callback_status', 'pending')
end
assign_queue(id, queue)
append_to_index(KEY.JOBS, id)
enqueue_job(id)
return {describe_job(id)[1], false, count_missing_tasks(queue)}
