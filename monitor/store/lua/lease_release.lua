#!lua flags=allow-oom
-- Give up the lease on evaluation, with any unfinished publication.
local lease, draft = unpack(KEYS)
if redis.call('GET', lease) == ARGV[1] then redis.call('DEL', lease, draft) end
