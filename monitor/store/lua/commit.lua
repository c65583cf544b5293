#!lua
-- Writes a batch's records, sums and offset together. A script that fails keeps what it has
-- written, so nothing is written until all is checked. The line above has Redis check memory first.
local meta, offsets, journal, handover, streams, first_seen, last_seen = unpack(KEYS, 1, 7)
local change = cmsgpack.unpack(ARGV[1])
local records, groups, marks, examples = change.records, change.groups, change.marks, change.examples

-- The other keys come in runs, in this order. Each of these is the index just before a run.
local record_keys = 7
local group_keys = record_keys + #records
local mark_keys = group_keys + #groups
local example_keys = mark_keys + #marks
local bucket_keys = example_keys + #examples

local function split(record)
  local found, at = {}, 1
  while at <= #record do
    found[#found + 1] = {kind = record:sub(at, at + 1), owner = record:sub(at + 4, at + 11)}
    at = at + struct.unpack('<H', record, at + 2)
  end
  return found
end

-- These two are explained in join/relations.py, which also supplies the table of related kinds.
local function related(entry, other)
  for _, kind in ipairs(change.related_kinds[entry.kind] or {}) do
    if kind == other.kind then return true end
  end
  return entry.owner == other.owner
end

local function collide(loaded, theirs, mine)
  local earlier, others = split(loaded), split(theirs)
  for _, own in ipairs(split(mine)) do
    for _, other in ipairs(others) do
      if related(own, other) then return true end
      for _, entry in ipairs(earlier) do
        if related(own, entry) and related(other, entry) then return true end
      end
    end
  end
  return false
end

-- Checks.

local stamp = change.stamp
local format, bins, shards, basis =
  unpack(redis.call('HMGET', meta, 'format', 'bins', 'shards', 'basis'))
if format and (not change.readable[format] or bins ~= stamp.bins or (shards or nil) ~= stamp.shards)
then
  return {'mismatch', format, bins, shards}
end

local position = change.position
if position then
  local stored = redis.call('HGET', offsets, position.partition)
  if (stored or '') ~= position.expected then return {'moved', stored} end
end

if change.basis and basis then return {'conflict'} end

local catalog_size = redis.call('HLEN', streams)
if catalog_size < change.catalog_size then return {'conflict'} end
if change.room then
  local others = catalog_size - change.catalog_size
  for _, name in ipairs(change.newcomers) do
    others = others - redis.call('HEXISTS', streams, name)
  end
  if others > change.room then return {'conflict'} end
end

local lengths, existing = change.lengths, {}
for start = 0, #records - 1, 1000 do -- unpack fails near 8,000 values
  local stop = math.min(start + 1000, #records)
  local stored = redis.call('MGET', unpack(KEYS, record_keys + start + 1, record_keys + stop))
  for i = start + 1, stop do
    local current, seen = stored[i - start] or '', lengths[i] or 0
    existing[i] = stored[i - start]
    if #current < seen then return {'conflict'} end
    if #current > seen then
      local mine = records[i]:sub(seen + 1)
      if collide(current:sub(1, seen), current:sub(seen + 1), mine) then return {'conflict'} end
      records[i] = current .. mine
    end
  end
end

for i, group in ipairs(groups) do
  if (redis.call('GET', KEYS[group_keys + i]) or '') ~= group[1] then return {'conflict'} end
end

-- Writes.

if not format or tonumber(format) < tonumber(stamp.format) then
  for field, value in pairs(stamp) do redis.call('HSET', meta, field, value) end
end
if change.basis then redis.call('HSET', meta, 'basis', change.basis) end

local horizon = change.horizon
for i = 1, #records do
  local key = KEYS[record_keys + i]
  if existing[i] then
    redis.call('SET', key, records[i], 'KEEPTTL')
    redis.call('PEXPIRE', key, horizon, 'GT')
  else
    redis.call('SET', key, records[i], 'PX', horizon)
  end
end
for i, lifetime in pairs(change.kept_longer) do
  redis.call('PEXPIRE', KEYS[record_keys + i], lifetime, 'GT')
end
for i, group in ipairs(groups) do redis.call('SET', KEYS[group_keys + i], group[2], 'PX', group[3]) end

local function append(key, rows, lifetime)
  local length = redis.call('APPEND', key, rows)
  if length == #rows and lifetime < math.huge then redis.call('EXPIRE', key, math.ceil(lifetime)) end
  return length
end

for i, mark in ipairs(marks) do append(KEYS[mark_keys + i], mark[1], mark[2]) end
for i, example in ipairs(examples) do
  redis.call('SET', KEYS[example_keys + i], example[1], 'EX', math.ceil(example[2]))
end

local reply = {'ok'} -- followed by the numbers of the buckets that are due to be compacted
for i, rows in ipairs(change.rows) do
  local key = KEYS[bucket_keys + i]
  local length = append(key, rows, change.lifetimes[i])
  if length % change.compact_every < #rows then
    local slot, compacted = struct.unpack('<I4d', redis.call('GETRANGE', key, 0, 11))
    if slot ~= 0 or length > 2 * compacted then reply[#reply + 1] = i end
  end
end
for name, start in pairs(change.journal) do redis.call('ZADD', journal, start, name) end

for _, stream in ipairs(change.streams) do
  local name, names, first, last = unpack(stream)
  redis.call('HSET', streams, name, names)
  redis.call('ZADD', first_seen, 'LT', first, name)
  redis.call('ZADD', last_seen, 'GT', last, name)
end
if #change.streams > 0 then redis.call('HSET', meta, 'catalog', change.catalog_version) end

if change.handover then
  local data, most, lifetime = unpack(change.handover)
  -- Any at this offset or later are of an earlier topic of the same name.
  redis.call('ZREMRANGEBYSCORE', handover, position.next, '+inf')
  redis.call('ZADD', handover, position.next, data)
  redis.call('ZREMRANGEBYRANK', handover, 0, -most - 1)
  redis.call('EXPIRE', handover, lifetime)
end
if position then redis.call('HSET', offsets, position.partition, position.next) end
return reply
