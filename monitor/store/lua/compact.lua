#!lua flags=allow-oom
-- Replaces the start of each bucket, if it is still as it was read, with its compacted form.
local base = ARGV[1]
for _, bucket in ipairs(cmsgpack.unpack(ARGV[2])) do
  local name, length, digest, compacted = unpack(bucket)
  local rows = redis.call('GET', base .. name)
  if rows and redis.sha1hex(rows:sub(1, length)) == digest then
    redis.call('SET', base .. name, compacted .. rows:sub(length + 1), 'KEEPTTL')
  end
end
