#!lua flags=allow-oom
-- Deletes the uncommitted blobs among the records in ARGV, which holds each id and its file or ''.
for i = 1, #ARGV, 2 do
  local id, file = ARGV[i], ARGV[i + 1]
  delete_upload(id)
  -- If the upload was swept, its writer may have continued since.
  if file ~= '' and redis.call('ZSCORE', KEY.GARBAGE, file .. ':again') then
    redis.call('ZADD', KEY.GARBAGE, now, file)
  end
end
