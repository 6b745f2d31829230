#!lua flags=allow-oom
-- Scans jobs, descending from `max_score`, for up to `limit` that match `filters` (JSON).
-- Returns their summaries and the cursor to continue from, or false. The scan is bounded, so there
-- may be a cursor after fewer than `limit` matches.
local limit, max_score, filters = tonumber(ARGV[1]), ARGV[2], cjson.decode(ARGV[3])

local scan_count = next(filters) and 2000 or limit + 1

local function matches_filters(id)
  local status, job_type, dataset, headline = unpack(
    redis.call('HMGET', KEY.JOB .. id, 'status', 'type', 'dataset', 'headline'))
  if not headline then
    return false
  end
  local values = {
    status = status, type = job_type or DEFAULT_JOB_TYPE, dataset = dataset,
    name = filters.name and cjson.decode(headline).name,
  }
  for field, expected in pairs(filters) do
    if values[field] ~= expected then
      return false
    end
  end
  return true
end

local entries = redis.call(
  'ZRANGE', KEY.JOBS, max_score, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, scan_count, 'WITHSCORES')
local items = {}
for i = 1, #entries, 2 do
  if matches_filters(entries[i]) then
    if #items == limit then
      return {items, entries[i + 1] + 1}
    end
    table.insert(items, summarize_job(entries[i]))
  end
end
return {items, #entries == 2 * scan_count and tonumber(entries[#entries])}
