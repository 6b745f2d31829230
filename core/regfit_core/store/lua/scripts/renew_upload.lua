#!lua flags=allow-oom
-- Renews the uploads of the record ids in ARGV. Returns 'upload_expired' if one was swept.
for _, id in ipairs(ARGV) do
  if not redis.call('ZSCORE', KEY.UPLOADS, id) then
    return 'upload_expired'
  end
  redis.call('ZADD', KEY.UPLOADS, now + UPLOAD_LEASE_MS, id)
end
