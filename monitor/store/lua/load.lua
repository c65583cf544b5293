#!lua flags=no-writes
-- Some records, a partition's offset, the basis and, if it has changed, the catalog.
local meta, offsets, streams, first_seen, last_seen = unpack(KEYS, 1, 5)
local partition, catalog_version = unpack(cmsgpack.unpack(ARGV[1]))

-- The other keys are the records'. Each that exists is given after its index, from 0.
local first_record, found, size = 6, {}, 0
for start = first_record, #KEYS, 1000 do -- unpack fails near 8,000 values
  local records = redis.call('MGET', unpack(KEYS, start, math.min(start + 999, #KEYS)))
  for i = 1, #records do
    if records[i] then
      found[size + 1], found[size + 2] = start - first_record + i - 1, records[i]
      size = size + 2
    end
  end
end

local version, catalog = redis.call('HGET', meta, 'catalog') or '', false
if version ~= catalog_version then
  catalog = {
    redis.call('HGETALL', streams),
    redis.call('ZRANGE', first_seen, 0, -1, 'WITHSCORES'),
    redis.call('ZRANGE', last_seen, 0, -1, 'WITHSCORES'),
  }
end
local offset = redis.call('HGET', offsets, partition)
return cmsgpack.pack({offset, found, version, catalog, redis.call('HGET', meta, 'basis')})
