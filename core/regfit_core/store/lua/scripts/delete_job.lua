#!lua flags=allow-oom
-- Deletes ended job `id`. Returns true, 'not_ended', or false if it does not exist.
local id = ARGV[1]

if not job_exists(id) or get_job_field(id, 'deleted') then
  return false
elseif not redis.call('ZSCORE', KEY.ENDED, id) then
  return 'not_ended'
end
delete_job(id)
request_compaction()
return true
