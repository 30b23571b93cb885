-- Returns the length of the stream KEYS[1], its number of consumer groups, and the largest number of entries
-- that any group has not acknowledged. The fourth result is the group and id of the pending entry at which
-- trimming stops, if it stops at one. If ARGV[1] is given, it also trims the entries that every group has
-- acknowledged. This is one script so that no group can appear or rewind between the check and the trim.

local entries = redis.call('XLEN', KEYS[1])
if entries == 0 then
  return {0, 0, 0, false}
end

-- Pads both parts of a stream id with zeros so that ids compare as text. Lua's numbers are not precise
-- enough.
local function padded(id)
  return (id:gsub('%d+', function(part) return string.rep('0', 20 - #part) .. part end))
end

local keep_from, pending_in
local function keep(id, group)
  if not keep_from or padded(id) < padded(keep_from) then
    keep_from, pending_in = id, group
  end
end

local groups, waiting = redis.call('XINFO', 'GROUPS', KEYS[1]), 0
for _, fields in ipairs(groups) do
  local group = {}
  for at = 1, #fields, 2 do
    group[fields[at]] = fields[at + 1]
  end
  -- Redis 6 reports no lag, nor does Redis 7 after an XDEL. The stream's length is then used instead, which
  -- trimming keeps close to the lag.
  waiting = math.max(waiting, math.min(entries, group.pending + (group.lag or entries)))

  local time, count = group['last-delivered-id']:match('(%d+)-(%d+)')
  keep(time .. '-' .. (#count < 10 and count + 1 or count))
  if group.pending > 0 then
    keep(redis.call('XPENDING', KEYS[1], group.name, '-', '+', 1)[1][1], group.name)
  end
end

if ARGV[1] and keep_from then
  redis.call('XTRIM', KEYS[1], 'MINID', keep_from)
end
return {entries, #groups, waiting, pending_in and {pending_in, keep_from} or false}
