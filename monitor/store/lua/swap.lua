#!lua
-- Compare-and-set on a document, taking the journal rows that it has absorbed with it.
-- The keys after these four are those of the journal's buckets.
local meta, versions, document, journal = unpack(KEYS, 1, 4)
local swap = cmsgpack.unpack(ARGV[1])

if (redis.call('HGET', versions, swap.name) or '') ~= swap.expected then return 0 end
local rests = {}
for i, bucket in ipairs(swap.consumed) do
  local _, length, digest = unpack(bucket)
  local rows = redis.call('GET', KEYS[4 + i]) or ''
  if redis.sha1hex(rows:sub(1, length)) ~= digest then return 0 end
  rests[i] = rows:sub(length + 1)
end

if redis.call('HEXISTS', meta, 'format') == 0 then
  for field, value in pairs(swap.stamp) do redis.call('HSET', meta, field, value) end
end
for i, rest in ipairs(rests) do
  if rest == '' then
    redis.call('DEL', KEYS[4 + i])
    redis.call('ZREM', journal, swap.consumed[i][1])
  else
    redis.call('SET', KEYS[4 + i], rest, 'KEEPTTL')
  end
end
if swap.data then
  redis.call('SET', document, swap.data)
  redis.call('HSET', versions, swap.name, swap.version)
else
  redis.call('DEL', document)
  redis.call('HDEL', versions, swap.name)
end
return 1
