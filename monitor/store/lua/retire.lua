#!lua flags=allow-oom
-- Moves back the time at which some streams were last seen, so that they retire.
local meta, last_seen = unpack(KEYS)
local names, last, catalog_version = unpack(cmsgpack.unpack(ARGV[1]))
for _, name in ipairs(names) do redis.call('ZADD', last_seen, 'XX', 'LT', last, name) end
redis.call('HSET', meta, 'catalog', catalog_version)
