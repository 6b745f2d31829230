#!lua flags=allow-oom
-- Commits the models that follow the named arguments, and ends job `id` as succeeded.
-- Returns whether the attempt with `token` ended it, now or earlier, or a write error.
local id, token, quota,
  model_id, -- the model that the job's document shows, or ''
  name,     -- to publish that model under, or ''
  outputs, warnings
  = unpack(ARGV, 1, 7)
local models = parse_records(8)

if not holds_lease(id, token) then
  return get_job_field(id, 'token') == token
end
local write_error = find_write_error(models, 0, quota)
if write_error then
  return write_error
end

for _, model in ipairs(models) do
  commit_model(model, 'job', id)
end
if model_id ~= '' then
  redis.call('HSET', KEY.JOB .. id, 'model_id', model_id)
end
if name ~= '' then
  publish_model(model_id, name)
end
redis.call('HSET', KEY.JOB .. id, 'progress', 1, 'warnings', warnings)
set_outputs(id, outputs)
end_job(id, 'succeeded')

local duration_ms = math.max(0, now - get_job_field(id, 'started_at'))
redis.call('HINCRBY', KEY.TOTALS, 'fit_ms', duration_ms)
for _, seconds in ipairs(DURATION_BUCKETS_S) do
  if duration_ms <= seconds * 1000 then
    redis.call('HINCRBY', KEY.TOTALS, 'fits_within_' .. seconds, 1)
  end
end
return true
