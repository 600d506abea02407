"""Defines the Lua scripts that Redis runs atomically, and the keys that they use.

shunlu:head            hash: `format`, `epoch`, and the last sequence of the feed, of the
                       journal and of each kind. It has `copying` until a copy into it is whole
shunlu:records:<kind>  hash, by id: 16 digits of sequence, then the record in MessagePack
shunlu:feed:<kind>     ids by sequence. Nothing is trimmed from it but what is forgotten
shunlu:ids:<kind>      the ids that have a payload, in their own order
shunlu:forget          `<kind> <id>` by the time at which it is forgotten
shunlu:journal         a stream, whose ids are the entries' sequences
shunlu:writers         hash, by process: the position of its last commit
shunlu:leases          the processes that use the store, by the end of their leases
shunlu:scrub           hash: how many scrubs were `requested` and `done`, and the last `started_s`

A position is the sum of the feed's and the journal's last sequences. The epoch is a fencing token:
it changes when the store is emptied or loses writes, and scripts then fail with REPLACED.
"""

SEQUENCE_DIGITS = 16
# Lua unpacks fewer than 8,000 values into one call, and a record takes two.
GROUP = 1000
LEASE_S = 15

# A script that may write is refused by a replica, and without `allow-oom` at maxmemory too.
_READS = "#!lua flags=no-writes"
_WRITES = "#!lua"
_WRITES_WHEN_FULL = "#!lua flags=allow-oom"

# Every script first takes the epoch, the process's id and the position of its last commit.
# The comment on each script lists its further arguments.
_SAME_STORE = """
if redis.call('HGET', 'shunlu:head', 'epoch') ~= ARGV[1] then
  return redis.error_reply('REPLACED')
end
"""

# A failover can lose commits, and others may have taken their sequences since. Only the writer
# can tell, and it changes the epoch so that whoever has read those commits learns of it too.
_SAME_HISTORY = f"""{_SAME_STORE}
local function replaced()
  redis.call('HSET', 'shunlu:head', 'epoch', redis.sha1hex(ARGV[1] .. ARGV[2]))
  return redis.error_reply('REPLACED')
end
local function last_sequences()
  local last = redis.call('HMGET', 'shunlu:head', 'feed', 'journal')
  return tonumber(last[1]) or 0, tonumber(last[2]) or 0
end
if (tonumber(redis.call('HGET', 'shunlu:writers', ARGV[2])) or 0) < tonumber(ARGV[3]) then
  return replaced()
end
"""

# `fetch` adds to `found` the kind, the ids, and what is stored for each.
_FETCH = f"""
local found = {{}}
local function fetch(kind, ids)
  for first = 1, #ids, {GROUP} do
    local some = {{unpack(ids, first, math.min(first + {GROUP - 1}, #ids))}}
    found[#found + 1] = {{kind, some, redis.call('HMGET', 'shunlu:records:' .. kind, unpack(some))}}
  end
end
"""

# Takes the format version. Returns the head, and creates it if there is none.
OPEN = f"""{_WRITES_WHEN_FULL}
redis.call('HSETNX', 'shunlu:head', 'format', ARGV[4])
redis.call('HSETNX', 'shunlu:head', 'epoch', ARGV[2])
return redis.call('HGETALL', 'shunlu:head')
"""

# Takes the position that this process has seen. A demoted primary, which lags, refuses it.
HEAD = f"""{_WRITES_WHEN_FULL}{_SAME_HISTORY}
local feed, journal = last_sequences()
if feed + journal < tonumber(ARGV[4]) then return replaced() end
return redis.call('HGETALL', 'shunlu:head')
"""

# Fails whenever an ordinary commit would, and writes nothing.
PROBE = f"{_WRITES}\nreturn 0"

# Writes only when a third of the lease has passed, since every write syncs the disk.
RENEW_LEASE = f"""{_WRITES_WHEN_FULL}{_SAME_STORE}
local now_s = tonumber(redis.call('TIME')[1])
local end_s = tonumber(redis.call('ZSCORE', 'shunlu:leases', ARGV[2])) or 0
if math.abs(now_s + {LEASE_S} - end_s) >= {LEASE_S} / 3 then
  redis.call('ZREMRANGEBYSCORE', 'shunlu:leases', '-inf', now_s)
  redis.call('ZADD', 'shunlu:leases', now_s + {LEASE_S}, ARGV[2])
end
"""

# Returns how many other processes hold a lease.
OTHER_LEASES = f"""{_READS}{_SAME_STORE}
local now_s = tonumber(redis.call('TIME')[1])
local ours = (tonumber(redis.call('ZSCORE', 'shunlu:leases', ARGV[2])) or 0) >= now_s
return redis.call('ZCOUNT', 'shunlu:leases', now_s, '+inf') - (ours and 1 or 0)
"""

CLOSE = f"""{_WRITES_WHEN_FULL}
redis.call('ZREM', 'shunlu:leases', ARGV[2])
redis.call('HDEL', 'shunlu:writers', ARGV[2])
"""

# Validates the read set, and then writes. Takes the time, the journal's entry or '', the number of
# read groups, the read groups, and the write groups.
# - A read group has its kind, its size, its ids, and the sequences that they must still have.
# - A write group has its kind, its size, whether it has payloads, and then in columns: the ids, the
#   records, their offsets in the commit, and the times at which they are forgotten.
# Returns the new position, or 0 and the indices of the read records that have changed.
_COMMIT = f"""{_SAME_HISTORY}
local call, now_s = redis.call, tonumber(ARGV[4])
local at, index, changed = 7, 0, {{0}}
for _ = 1, tonumber(ARGV[6]) do
  local kind, size = ARGV[at], tonumber(ARGV[at + 1])
  local stored = call('ZMSCORE', 'shunlu:feed:' .. kind, unpack(ARGV, at + 2, at + 1 + size))
  for i = 1, size do
    local read = tonumber(ARGV[at + 1 + size + i])
    if (tonumber(stored[i]) or 0) ~= read then
      -- A record that is forgotten, but not yet purged, was read as none.
      local member = kind .. ' ' .. ARGV[at + 1 + i]
      local end_s = read == 0 and tonumber(call('ZSCORE', 'shunlu:forget', member))
      if not (end_s and end_s < now_s) then changed[#changed + 1] = index + i - 1 end
    end
  end
  at, index = at + 2 + 2 * size, index + size
end
if #changed > 1 or (at > #ARGV and ARGV[5] == '') then return changed end

local feed, journal = last_sequences()
local before, latest = feed, {{}}
while at <= #ARGV do
  local kind, size, has_payloads = ARGV[at], tonumber(ARGV[at + 1]), ARGV[at + 2] == '1'
  local records, sequences, ends, ids = {{}}, {{}}, {{}}, {{}}
  for i = 1, size do
    local row = at + 2 + i
    local id, sequence = ARGV[row], string.format('%016d', before + ARGV[row + 2 * size])
    records[2 * i - 1], records[2 * i] = id, sequence .. ARGV[row + size]
    sequences[2 * i - 1], sequences[2 * i] = sequence, id
    ends[2 * i - 1], ends[2 * i] = ARGV[row + 3 * size], kind .. ' ' .. id
    ids[2 * i - 1], ids[2 * i] = '0', id
  end
  call('HSET', 'shunlu:records:' .. kind, unpack(records))
  call('ZADD', 'shunlu:feed:' .. kind, unpack(sequences))
  call('ZADD', 'shunlu:forget', unpack(ends))
  if has_payloads then
    call('ZADD', 'shunlu:ids:' .. kind, unpack(ids))
  else
    call('ZREM', 'shunlu:ids:' .. kind, unpack(ARGV, at + 3, at + 2 + size))
  end
  latest[kind] = math.max(latest[kind] or 0, tonumber(sequences[2 * size - 1]))
  at, feed = at + 3 + 4 * size, feed + size
end
for kind, sequence in pairs(latest) do
  call('HSET', 'shunlu:head', 'kind:' .. kind, string.format('%016d', sequence))
end
if ARGV[5] ~= '' then
  journal = journal + 1
  local id = string.format('%d-0', journal)
  call('XADD', 'shunlu:journal', id, 'arrived_s', ARGV[4], 'payload', ARGV[5])
end
local digits = function(number) return string.format('%d', number) end
call('HSET', 'shunlu:head', 'feed', digits(feed), 'journal', digits(journal))
call('HSET', 'shunlu:writers', ARGV[2], digits(feed + journal))
return {{feed + journal}}
"""
COMMIT, COMMIT_WHEN_FULL = _WRITES + _COMMIT, _WRITES_WHEN_FULL + _COMMIT

# Takes the sequence, the limit, and the kinds. Returns up to the limit of each kind.
CHANGES = f"""{_READS}{_SAME_STORE}{_FETCH}
for i = 6, #ARGV do
  local feed = 'shunlu:feed:' .. ARGV[i]
  fetch(ARGV[i], redis.call('ZRANGEBYSCORE', feed, '(' .. ARGV[4], '+inf', 'LIMIT', 0, ARGV[5]))
end
return found
"""

# Takes the kind, the id to start after, and the limit.
PAGE = f"""{_READS}{_SAME_STORE}{_FETCH}
local ids = 'shunlu:ids:' .. ARGV[4]
fetch(ARGV[4], redis.call('ZRANGEBYLEX', ids, '(' .. ARGV[5], '+', 'LIMIT', 0, ARGV[6]))
return found
"""

# Takes the time and the limit.
PURGE = f"""{_WRITES_WHEN_FULL}{_SAME_STORE}
local before = '(' .. ARGV[4]
local found = redis.call('ZRANGEBYSCORE', 'shunlu:forget', '-inf', before, 'LIMIT', 0, ARGV[5])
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

# Takes the last sequence to delete, the time, and the limit. Returns how many were deleted.
TRIM = f"""{_WRITES_WHEN_FULL}{_SAME_STORE}
local first_kept
for _, entry in ipairs(redis.call('XRANGE', 'shunlu:journal', '-', ARGV[4], 'COUNT', ARGV[6])) do
  if tonumber(entry[2][2]) >= tonumber(ARGV[5]) then break end
  first_kept = string.gsub(entry[1], '%-0$', '-1')
end
return first_kept and redis.call('XTRIM', 'shunlu:journal', 'MINID', first_kept) or 0
"""

REQUEST_SCRUB = f"""{_WRITES_WHEN_FULL}{_SAME_STORE}
redis.call('HINCRBY', 'shunlu:scrub', 'requested', 1)
"""

# Takes the least time between two rewrites. If one is due, returns the count of requests.
DUE_SCRUB = f"""{_READS}{_SAME_STORE}
local scrub = redis.call('HMGET', 'shunlu:scrub', 'requested', 'done', 'started_s')
local since_s = math.abs(redis.call('TIME')[1] - (scrub[3] or 0))
return scrub[1] ~= scrub[2] and since_s >= tonumber(ARGV[4]) and scrub[1]
"""

# Takes what DUE_SCRUB returned.
NOTE_SCRUB = f"""{_WRITES_WHEN_FULL}{_SAME_STORE}
redis.call('HSET', 'shunlu:scrub', 'done', ARGV[4], 'started_s', redis.call('TIME')[1])
"""

# Takes the last sequences of the source's feed and journal. If the store was never written to,
# returns a new epoch, which fences off any process that has opened it meanwhile.
BEGIN_COPY = f"""{_WRITES}{_SAME_HISTORY}
local feed, journal = last_sequences()
if feed + journal > 0 then return false end
replaced()
redis.call('HSET', 'shunlu:head', 'copying', 1, 'feed', ARGV[4], 'journal', ARGV[5])
return redis.call('HGET', 'shunlu:head', 'epoch')
"""

# Takes, for each record in feed order: its kind, id, sequence and value, the time at which it is
# forgotten, and whether it has a payload.
COPY_RECORDS = f"""{_WRITES}{_SAME_HISTORY}
for i = 4, #ARGV, 6 do
  local kind, id, sequence = ARGV[i], ARGV[i + 1], string.format('%016d', ARGV[i + 2])
  redis.call('HSET', 'shunlu:records:' .. kind, id, sequence .. ARGV[i + 3])
  redis.call('ZADD', 'shunlu:feed:' .. kind, sequence, id)
  redis.call('ZADD', 'shunlu:forget', ARGV[i + 4], kind .. ' ' .. id)
  if ARGV[i + 5] == '1' then redis.call('ZADD', 'shunlu:ids:' .. kind, 0, id) end
  redis.call('HSET', 'shunlu:head', 'kind:' .. kind, sequence)
end
"""

# Takes the sequence, the time and the payload of each entry.
COPY_ENTRIES = f"""{_WRITES}{_SAME_HISTORY}
for i = 4, #ARGV, 3 do
  local id = ARGV[i] .. '-0'
  redis.call('XADD', 'shunlu:journal', id, 'arrived_s', ARGV[i + 1], 'payload', ARGV[i + 2])
end
"""

END_COPY = f"""{_WRITES_WHEN_FULL}{_SAME_HISTORY}
redis.call('HDEL', 'shunlu:head', 'copying')
"""
