"""The steps that Redis takes atomically, and the keys that they use.

shunlu:head            hash: `format`, `epoch`, and the last sequence of the feed, of the
                       journal and of each kind
shunlu:records:<kind>  hash, by id: 16 digits of sequence, then the record in MessagePack
shunlu:feed:<kind>     ids by sequence. Nothing is trimmed from it but what is forgotten
shunlu:ids:<kind>      the ids that have a payload, in their own order
shunlu:forget          `<kind> <id>` by the time at which it is forgotten
shunlu:journal         a stream, whose ids are the entries' sequences
"""

SEQUENCE_DIGITS = 16

# ARGV[1] is always the epoch, so that no process takes another store's data for its own.
_SAME_STORE = """
if redis.call('HGET', 'shunlu:head', 'epoch') ~= ARGV[1] then
  return redis.error_reply('REPLACED')
end
"""

# Then the time, the journal's entry or '', and how many records were read. For each of those: its
# kind, its id and the sequence that it must still have. For each record to store: its kind, its id,
# itself, whether it has a payload, and its end. It gives the indices of those that have changed.
COMMIT = f"""{_SAME_STORE}
local first_written, changed = 5 + 3 * tonumber(ARGV[4]), {{}}
for i = 5, first_written - 1, 3 do
  local kind, id, read = ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 2])
  local stored = redis.call('HGET', 'shunlu:records:' .. kind, id)
  if (stored and tonumber(string.sub(stored, 1, 16)) or 0) ~= read then
    -- A record that is forgotten, but not yet purged, was read as none.
    local end_s = read == 0 and tonumber(redis.call('ZSCORE', 'shunlu:forget', kind .. ' ' .. id))
    if not (end_s and end_s < tonumber(ARGV[2])) then changed[#changed + 1] = (i - 5) / 3 end
  end
end
if #changed > 0 then return changed end
for i = first_written, #ARGV, 5 do
  local kind, id = ARGV[i], ARGV[i + 1]
  local sequence = string.format('%016d', redis.call('HINCRBY', 'shunlu:head', 'feed', 1))
  redis.call('HSET', 'shunlu:head', 'kind:' .. kind, sequence)
  redis.call('HSET', 'shunlu:records:' .. kind, id, sequence .. ARGV[i + 2])
  redis.call('ZADD', 'shunlu:feed:' .. kind, sequence, id)
  redis.call('ZADD', 'shunlu:forget', ARGV[i + 4], kind .. ' ' .. id)
  if ARGV[i + 3] == '1' then
    redis.call('ZADD', 'shunlu:ids:' .. kind, 0, id)
  else
    redis.call('ZREM', 'shunlu:ids:' .. kind, id)
  end
end
if ARGV[3] ~= '' then
  local id = string.format('%d-0', redis.call('HINCRBY', 'shunlu:head', 'journal', 1))
  redis.call('XADD', 'shunlu:journal', id, 'arrived_s', ARGV[2], 'payload', ARGV[3])
end
return changed
"""

# Then the sequence, the limit, and the kinds. It gives up to the limit of each kind.
CHANGES = f"""{_SAME_STORE}
local found = {{}}
for i = 4, #ARGV do
  local feed = 'shunlu:feed:' .. ARGV[i]
  local ids = redis.call('ZRANGEBYSCORE', feed, '(' .. ARGV[2], '+inf', 'LIMIT', 0, ARGV[3])
  for _, id in ipairs(ids) do
    found[#found + 1] = redis.call('HGET', 'shunlu:records:' .. ARGV[i], id)
  end
end
return found
"""

# Then the kind, the id to start after, and the limit.
PAGE = f"""{_SAME_STORE}
local ids = 'shunlu:ids:' .. ARGV[2]
local found = redis.call('ZRANGEBYLEX', ids, '(' .. ARGV[3], '+', 'LIMIT', 0, ARGV[4])
for i, id in ipairs(found) do
  found[i] = redis.call('HGET', 'shunlu:records:' .. ARGV[2], id)
end
return found
"""

# Then the time and the limit.
PURGE = f"""{_SAME_STORE}
local before = '(' .. ARGV[2]
local found = redis.call('ZRANGEBYSCORE', 'shunlu:forget', '-inf', before, 'LIMIT', 0, ARGV[3])
for i, member in ipairs(found) do
  local space = string.find(member, ' ', 1, true)
  local kind, id = string.sub(member, 1, space - 1), string.sub(member, space + 1)
  found[i] = redis.call('HGET', 'shunlu:records:' .. kind, id)
  redis.call('HDEL', 'shunlu:records:' .. kind, id)
  redis.call('ZREM', 'shunlu:feed:' .. kind, id)
  redis.call('ZREM', 'shunlu:ids:' .. kind, id)
  redis.call('ZREM', 'shunlu:forget', member)
end
return found
"""

# Then the last sequence that may go, the time, and the limit. It gives how many went.
TRIM = f"""{_SAME_STORE}
local first_kept
for _, entry in ipairs(redis.call('XRANGE', 'shunlu:journal', '-', ARGV[2], 'COUNT', ARGV[4])) do
  if tonumber(entry[2][2]) >= tonumber(ARGV[3]) then break end
  first_kept = string.gsub(entry[1], '%-0$', '-1')
end
return first_kept and redis.call('XTRIM', 'shunlu:journal', 'MINID', first_kept) or 0
"""
