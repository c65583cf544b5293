#!lua flags=no-writes
-- A document's version and data, at one moment. A full Redis would refuse to read them in MULTI.
local versions, document = unpack(KEYS)
return {redis.call('HGET', versions, cmsgpack.unpack(ARGV[1])), redis.call('GET', document)}
