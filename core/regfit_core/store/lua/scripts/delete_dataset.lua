#!lua flags=allow-oom
-- Deletes dataset ARGV[1], whose blob stays until its jobs end. Returns whether it existed.
if not describe_dataset(ARGV[1]) then
  return false
end
delete_dataset(ARGV[1])
request_compaction()
return true
