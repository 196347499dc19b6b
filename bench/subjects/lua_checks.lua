-- Runs in nginx. It times admitted checks of ratemap.limit.req, and of a leaky bucket on a shared
-- dictionary that works as resty.limit.req does: get a packed record, update it, and set it.

local ffi = require("ffi")

ffi.cdef("struct bench_bucket { double excess, last; };")
local record, record_pointer =
  ffi.new("struct bench_bucket"), ffi.typeof("const struct bench_bucket *")
local RECORD_BYTES = 16

-- A key's first charge outlasts the run.
local RATE, BURST = 0.001, 1000000

local DictBucket = {}
DictBucket.__index = DictBucket

---@param key string
---@param commit boolean
---@return number?, number|string
function DictBucket:incoming(key, commit)
  local now, stored, excess = ngx.now(), self.dict:get(key), 0
  if stored then
    local old = ffi.cast(record_pointer, stored) --[[@as { excess: number, last: number }]]
    excess = math.max(old.excess - self.rate * (now - old.last) + 1, 0)
    if excess > self.burst then
      return nil, "rejected"
    end
  end
  if commit then
    record.excess, record.last = excess, now
    self.dict:set(key, ffi.string(record, RECORD_BYTES))
  end
  return excess / self.rate, excess
end

local checks = {}

-- Returns a function that makes a number of checks, and gives the ns of CPU time that one took.
---@param name string "dict", or a region's URL.
---@param key_count integer
---@return fun(count: integer): number
function checks.meter(name, key_count)
  local limiter = name == "dict"
      and setmetatable({ dict = ngx.shared.bench, rate = RATE, burst = BURST }, DictBucket)
    or require("ratemap.limit.req").new(name, RATE, BURST)
  local keys, order = {}, {}
  for index = 1, key_count do
    keys[index] = ("key%09d"):format(index)
    assert(limiter:incoming(keys[index], true))
  end
  for index = 0, 65535 do
    order[index] = keys[math.random(key_count)]
  end
  return function(count)
    local start = os.clock()
    for index = 1, count do
      assert(limiter:incoming(order[index % 65536], true))
    end
    return (os.clock() - start) * 1e9 / count
  end
end

return checks
