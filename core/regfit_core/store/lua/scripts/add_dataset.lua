#!lua
-- Commits the dataset that follows the named arguments. `lifetime` is 'lasting' or 'temporary'.
-- Returns its description, the reply of replay_dataset, or a write error.
local quota, lifetime, key_digest, body_digest = unpack(ARGV, 1, 4)
local dataset = parse_records(5)[1]

sweep_expired_data()
local earlier_dataset = replay_dataset(key_digest, body_digest)
if earlier_dataset then
  return earlier_dataset
end
local write_error = find_write_error({dataset}, 0, quota)
if write_error then
  return write_error
end
commit_dataset(dataset)
register_record_key(KEY.DATASET, dataset.id, key_digest, body_digest)
if lifetime == 'temporary' then
  redis.call('ZADD', KEY.TEMPORARY, now + TEMPORARY_TTL_MS, dataset.id)
else
  append_to_index(KEY.DATASETS, dataset.id)
end
return describe_dataset(dataset.id)
