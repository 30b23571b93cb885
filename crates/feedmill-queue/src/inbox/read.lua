-- Returns the place of the oldest command in the list KEYS[1], then the oldest commands in order.
-- KEYS[2] holds that place, which rises with each command removed.
--
-- ARGV: the end where the oldest is, the most commands, the most bytes, and a place to start from.

local from_left = ARGV[1] == 'LEFT'
local items = redis.call('LRANGE', KEYS[1], from_left and 0 or -ARGV[2], from_left and ARGV[2] - 1 or -1)
if #items == 0 then
  return {0, {}}
end

local place = redis.call('GET', KEYS[2])
if not place then
  -- A full Redis lets a script write once it has deleted, and commands must flow even then.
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
