-- A dataset's `jobs` field counts the unfinished jobs that reference it. A dataset marked
-- `deleted` is hidden, and is removed when that count reaches zero.

local TEMPORARY_TTL_MS = 3600 * 1000
local MAX_INLINE_BLOB_BYTES = 64 * 1024

local function commit_dataset(dataset)
  commit_record(KEY.DATASET, dataset, 'created_at', now, 'jobs', 0)
end

-- Its document and creation time, or false.
local function describe_dataset(id)
  local fields = redis.call('HMGET', KEY.DATASET .. id, 'document', 'created_at', 'deleted')
  return fields[1] and not fields[3] and {fields[1], fields[2]}
end

-- The description of the dataset created with an Idempotency-Key, 'key_reused' or false.
local function replay_dataset(key_digest, body_digest)
  local id = find_record_by_key(KEY.DATASET, key_digest, body_digest)
  return id and (id == 'key_reused' and id or describe_dataset(id))
end

-- The fields of datasets.OpenedDataset. A small blob is included, to save a round trip.
local function open_dataset(id)
  local fields = redis.call('HMGET', KEY.DATASET .. id, 'document', 'layout', 'blob_bytes', 'file')
  local is_small = fields[3] and tonumber(fields[3]) <= MAX_INLINE_BLOB_BYTES
  local inline_blob = is_small and redis.call('GET', KEY.CHUNK .. id .. ':0')
  return {id, fields[1], fields[2], inline_blob, fields[4]}
end

local function delete_dataset(id)
  redis.call('ZREM', KEY.DATASETS, id)
  redis.call('ZREM', KEY.TEMPORARY, id)
  if redis.call('HGET', KEY.DATASET .. id, 'jobs') == '0' then
    if redis.call('HEXISTS', KEY.DATASET .. id, 'deleted') == 1 then
      request_compaction()
    end
    delete_record(KEY.DATASET, id)
  else
    redis.call('HSET', KEY.DATASET .. id, 'deleted', 1)
    release_record_key(KEY.DATASET, id)
  end
end

local function release_dataset(id)
  local job_count = redis.call('HINCRBY', KEY.DATASET .. id, 'jobs', -1)
  if job_count == 0 and not redis.call('ZSCORE', KEY.DATASETS, id) then
    delete_dataset(id)
  end
end

-- Called by maintenance, and by each script that charges the quota in case no worker is alive.
local function sweep_expired_data()
  for _, id in ipairs(list_expired(KEY.UPLOADS, now)) do
    delete_upload(id, true)
  end
  sweep_retained_blobs()
  for _, id in ipairs(list_expired(KEY.TEMPORARY, now)) do
    delete_dataset(id)
  end
end
