#!lua
-- Reserves `size` bytes of quota for the blob of record `id`, which is `file` unless that is ''.
-- Returns 'reserved', 'committed' or a write error.
local id, size, quota, file = unpack(ARGV)

sweep_expired_data()
-- A worker that retries after an outage may have staged or even committed this blob already.
delete_upload(id)
if redis.call('EXISTS', KEY.MODEL .. id) == 1 then
  return 'committed'
end
local write_error = file == '' and find_write_error({}, size, quota)
  or file ~= '' and find_write_error({}, 0, quota, tonumber(size))
if write_error then
  return write_error
end
charge_quota(size)
redis.call('HSET', KEY.UPLOAD_SIZES, id, size)
if file ~= '' then
  redis.call('HSET', KEY.UPLOAD_SIZES, id .. ':file', file)
  redis.call('HINCRBY', KEY.STORAGE, 'file_bytes', size)
end
redis.call('ZADD', KEY.UPLOADS, now + UPLOAD_LEASE_MS, id)
return 'reserved'
