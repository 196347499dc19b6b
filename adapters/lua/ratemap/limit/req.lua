-- A leaky bucket with the interface of resty.limit.req.

local native = require("ratemap.native")
local region = require("ratemap.limit.region")

---@class ratemap.limit.Req
---@field package worker ratemap.Worker
---@field package rate number
---@field package burst number
---@field package policy string
local Req = {}
Req.__index = Req

---@param self ratemap.limit.Req
---@param rate number
---@param burst number
local function configure(self, rate, burst)
  assert(rate > 0 and burst >= 0, "the rate must be above 0, and the burst 0 or more")
  self.rate, self.burst = rate, burst
  self.policy = ("leaky-bucket:%.6f/s:queue=%.3f"):format(rate, burst)
end

---@param name string
---@param rate number Requests a second.
---@param burst number How many requests may be delayed.
---@return ratemap.limit.Req
function Req.new(name, rate, burst)
  local self = setmetatable({ worker = region.worker(name) }, Req)
  configure(self, rate, burst)
  return self
end

-- Returns the delay and the number of requests ahead, or nil and "rejected" or another message.
---@param key string
---@param commit boolean?
---@return number?, number|string
function Req:incoming(key, commit)
  local delay, message = region.limit(self.worker, self.policy, key, commit)
  if not delay then
    return region.fail(message)
  end
  return delay, delay * self.rate
end

---@param key string
---@return true?, string?
function Req:uncommit(key)
  local decision, message = native.call(self.worker, "refund", self.policy, key, 1, true)
  return decision and true, message
end

---@param rate number
function Req:set_rate(rate)
  configure(self, rate, self.burst)
end

---@param burst number
function Req:set_burst(burst)
  configure(self, self.rate, burst)
end

return Req
