#!lua flags=allow-oom
-- Replaces the start of each bucket, if it is still as it was read, with its compacted form.
for i, bucket in ipairs(cmsgpack.unpack(ARGV[1])) do
  local length, digest, compacted = unpack(bucket)
  local rows = redis.call('GET', KEYS[i])
  if rows and redis.sha1hex(rows:sub(1, length)) == digest then
    redis.call('SET', KEYS[i], compacted .. rows:sub(length + 1), 'KEEPTTL')
  end
end
