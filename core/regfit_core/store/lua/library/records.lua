-- A record is a model or a dataset: a hash and a blob. A blob is passed as `size` and `content`.
-- An empty `content` means that it was staged by an upload, whose bytes are already charged.
-- A blob is chunks in Redis, or the file that the hash's `file` field names. A file's name is in
-- UPLOAD_SIZES before its first byte is written, then in its record, and then in GARBAGE until it
-- is deleted. So no crash orphans a file, and no other store's file is ever deleted.

local UPLOAD_LEASE_MS = 6000
-- A stalled writer may finish a write after its upload was swept, so the file is deleted twice.
local SECOND_DELETION_DELAY_MS = 3600 * 1000

-- Runs `command` on each chunk of a blob. Returns whether every reply was 1.
local function apply_to_chunks(command, id, size)
  local succeeded = true
  for index = 0, math.ceil(size / CHUNK_BYTES) - 1 do
    succeeded = redis.call(command, KEY.CHUNK .. id .. ':' .. index) == 1 and succeeded
  end
  return succeeded
end

local function get_file_bytes()
  return tonumber(redis.call('HGET', KEY.STORAGE, 'file_bytes')) or 0
end

local function is_backup_running()
  return redis.call('ZCOUNT', KEY.BACKUPS, now, '+inf') > 0
end

local function delete_blob(id, size, file)
  refund_quota(size)
  if file then
    redis.call('HINCRBY', KEY.STORAGE, 'file_bytes', -size)
    redis.call('ZADD', KEY.GARBAGE, now, file)
  else
    apply_to_chunks('DEL', id, size)
  end
end

local function get_upload_file(id)
  return redis.call('HGET', KEY.UPLOAD_SIZES, id .. ':file')
end

local function deregister_upload(id)
  redis.call('ZREM', KEY.UPLOADS, id)
  redis.call('HDEL', KEY.UPLOAD_SIZES, id, id .. ':file')
end

-- Has no effect on a committed blob.
local function delete_upload(id, may_be_running)
  local size, file = redis.call('HGET', KEY.UPLOAD_SIZES, id), get_upload_file(id)
  if size then
    delete_blob(id, size, file)
    deregister_upload(id)
  end
  if file and may_be_running then
    redis.call('ZADD', KEY.GARBAGE, now + SECOND_DELETION_DELAY_MS, file .. ':again')
  end
end

local function sum_upload_bytes()
  local bytes = 0
  for _, id in ipairs(redis.call('ZRANGE', KEY.UPLOADS, 0, -1)) do
    bytes = bytes + redis.call('HGET', KEY.UPLOAD_SIZES, id)
  end
  return bytes
end

-- The records in ARGV from index `first` to the end, as Upload.stage_record encodes them.
local function parse_records(first)
  local records = {}
  for i = first, #ARGV, 6 do
    local id, document, summary, layout, size, content = unpack(ARGV, i, i + 5)
    table.insert(records, {
      id = id, document = document, summary = summary, layout = layout, size = size,
      content = content, bytes = RECORD_BYTES + #document + #summary + #layout,
    })
  end
  return records
end

-- An error code, or false if `records`, `extra_bytes` and a file of `file_bytes` can be stored.
-- `quota` is from Quota.encode_limits.
local function find_write_error(records, extra_bytes, quota, file_bytes)
  local bytes, limits = tonumber(extra_bytes), cjson.decode(quota)
  for _, record in ipairs(records) do
    local is_complete = #record.content == tonumber(record.size)
      or get_upload_file(record.id)
      or (redis.call('HEXISTS', KEY.UPLOAD_SIZES, record.id) == 1
        and apply_to_chunks('EXISTS', record.id, record.size))
    if not is_complete then
      return 'upload_expired'
    end
    bytes = bytes + record.bytes + #record.content
  end
  local stored_bytes = get_stored_bytes() + bytes
  local redis_bytes = stored_bytes - get_file_bytes()
  local pending_bytes = file_bytes and file_bytes + sum_upload_bytes() or 0
  -- Rewriting the append-only file, which frees deleted data, needs room for a copy of the rest.
  local redis_disk_bytes = bytes + redis_bytes + (limits.is_same_disk and pending_bytes or 0)
  return (stored_bytes + (file_bytes or 0) > (limits.total or math.huge) and 'quota_exceeded')
    or (redis_bytes > (limits.memory or math.huge) and 'memory_full')
    or (redis_disk_bytes > (limits.redis_disk or math.huge) and 'disk_full')
    or (file_bytes and pending_bytes > (limits.file_disk or math.huge) and 'disk_full')
    or false
end

-- `...` are further names and values for the hash.
local function commit_record(key_prefix, record, ...)
  local file = get_upload_file(record.id)
  if #record.content > 0 then
    redis.call('SET', KEY.CHUNK .. record.id .. ':0', record.content)
  elseif file then
    redis.call('HSET', key_prefix .. record.id, 'file', file)
  else
    apply_to_chunks('PERSIST', record.id, record.size)
  end
  deregister_upload(record.id)
  charge_quota(record.bytes + #record.content)
  redis.call('HSET', key_prefix .. record.id, 'document', record.document,
    'layout', record.layout, 'bytes', record.bytes, 'blob_bytes', record.size, ...)
end

-- The id of the record created with an Idempotency-Key, 'key_reused' if its request differed,
-- or false.
local function find_record_by_key(key_prefix, key_digest, body_digest)
  local id = key_digest ~= '' and redis.call('GET', KEY.IDEMPOTENCY .. key_prefix .. key_digest)
  if id and redis.call('HGET', key_prefix .. id, 'body_digest') ~= body_digest then
    return 'key_reused'
  end
  return id
end

local function register_record_key(key_prefix, id, key_digest, body_digest)
  if key_digest ~= '' then
    redis.call('HSET', key_prefix .. id, 'key_digest', key_digest, 'body_digest', body_digest)
    redis.call('SET', KEY.IDEMPOTENCY .. key_prefix .. key_digest, id)
  end
end

local function release_record_key(key_prefix, id)
  local key_digest = redis.call('HGET', key_prefix .. id, 'key_digest')
  if key_digest then
    redis.call('DEL', KEY.IDEMPOTENCY .. key_prefix .. key_digest)
    redis.call('HDEL', key_prefix .. id, 'key_digest')
  end
end

-- Has the append-only file rewritten soon, since it still holds what a user deleted.
local function request_compaction()
  redis.call('HSET', KEY.STORAGE, 'has_deletions', 1)
end

local function delete_record(key_prefix, id)
  local bytes, blob_bytes, file = unpack(
    redis.call('HMGET', key_prefix .. id, 'bytes', 'blob_bytes', 'file'))
  refund_quota(bytes)
  if not file and is_backup_running() then
    redis.call('HSET', KEY.RETAINED, id, blob_bytes)
  else
    delete_blob(id, blob_bytes, file)
  end
  release_record_key(key_prefix, id)
  redis.call('DEL', key_prefix .. id)
end

local function sweep_retained_blobs()
  if redis.call('EXISTS', KEY.RETAINED, KEY.BACKUPS) > 0 and not is_backup_running() then
    redis.call('DEL', KEY.BACKUPS)
    for _, id in ipairs(redis.call('HRANDFIELD', KEY.RETAINED, MAX_SWEPT_MEMBERS)) do
      delete_blob(id, redis.call('HGET', KEY.RETAINED, id))
      redis.call('HDEL', KEY.RETAINED, id)
      request_compaction()
    end
  end
end
