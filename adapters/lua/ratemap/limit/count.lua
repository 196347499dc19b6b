-- A fixed window with the interface of resty.limit.count.

local native = require("ratemap.native")
local region = require("ratemap.limit.region")

---@class ratemap.limit.Count
---@field package worker ratemap.Worker
---@field package policy string
local Count = {}
Count.__index = Count

---@param name string
---@param limit integer
---@param window number Seconds, from a key's first request.
---@return ratemap.limit.Count
function Count.new(name, limit, window)
  assert(limit > 0 and window > 0, "the limit and the window must be above 0")
  local policy = ("fixed-window:%d/%dms:align=first-request"):format(
    math.floor(limit),
    math.ceil(window * 1000)
  )
  return setmetatable({ worker = region.worker(name), policy = policy }, Count)
end

-- Returns 0 and what remains after this request, or nil and "rejected" or another message.
---@param key string
---@param commit boolean?
---@return number?, number|string
function Count:incoming(key, commit)
  local delay, remaining = region.limit(self.worker, self.policy, key, commit)
  if not delay then
    return region.fail(remaining)
  end
  return 0, commit and remaining or remaining - 1
end

-- Returns what remains.
---@param key string
---@return number?, string?
function Count:uncommit(key)
  local decision, message = native.call(self.worker, "refund", self.policy, key, 1, true)
  return decision and decision.remaining, message
end

return Count
