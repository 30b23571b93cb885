-- Returns the position (`place`) of the oldest command in the list KEYS[1], and the oldest commands in order.
-- KEYS[2] holds that position, which rises by one for each command that is removed.
--
-- ARGV: the end of the list that has the oldest command, the most commands and the most bytes to return, and
-- the position to start from if KEYS[2] does not exist.

local from_left = ARGV[1] == 'LEFT'
local items = redis.call('LRANGE', KEYS[1], from_left and 0 or -ARGV[2], from_left and ARGV[2] - 1 or -1)
if #items == 0 then
  return {0, {}}
end

local place = redis.call('GET', KEYS[2])
if not place then
  -- Commands must be readable even when Redis is out of memory. It then lets a script write only after a
  -- deletion, so delete the missing key first.
  redis.call('DEL', KEYS[2])
  place = ARGV[4]
  redis.call('SET', KEYS[2], place)
end

local oldest, room = {}, tonumber(ARGV[3])
while #oldest < #items and room > 0 do
  local item = items[from_left and #oldest + 1 or #items - #oldest]
  oldest[#oldest + 1] = item
  room = room - #item
end
return {place, oldest}
