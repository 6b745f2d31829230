#!lua flags=allow-oom
-- Cancels job `id` unless it has ended. Returns its description, or false.
local id = ARGV[1]

local status = get_job_field(id, 'status')
if status == 'queued' or status == 'running' then
  revoke_lease(id)
  end_job(id, 'cancelled')
end
return describe_job(id)
