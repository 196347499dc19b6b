-- A limit on requests in flight, with the interface of resty.limit.conn. Each request holds a
-- permit, so those of a worker that dies are freed.

local native = require("ratemap.native")
local region = require("ratemap.limit.region")

-- This process's permits, oldest first. `leaving` gets only the key, and may be called on another
-- object than `incoming` was.
---@type table<ratemap.Worker, table<string, ratemap.Decision[]>>
local permits = {}

---@class ratemap.limit.Conn
---@field package worker ratemap.Worker
---@field package max integer
---@field package burst integer
---@field package unit_delay number
---@field package policy string
---@field package committed boolean?
local Conn = {}
Conn.__index = Conn

---@param self ratemap.limit.Conn
---@param max integer
---@param burst integer
local function configure(self, max, burst)
  assert(max > 0 and burst >= 0, "the maximum must be above 0, and the burst 0 or more")
  self.max, self.burst = max, burst
  self.policy = ("concurrency:%d:hold=1d"):format(math.floor(max + burst))
end

---@param name string
---@param max integer Requests in flight without a delay.
---@param burst integer How many more may be delayed.
---@param unit_delay number The seconds that a request is expected to take.
---@return ratemap.limit.Conn
function Conn.new(name, max, burst, unit_delay)
  assert(unit_delay > 0, "the delay must be above 0")
  local self = setmetatable({ worker = region.worker(name), unit_delay = unit_delay }, Conn)
  permits[self.worker] = permits[self.worker] or {}
  configure(self, max, burst)
  return self
end

---@param self ratemap.limit.Conn
---@param key string
---@return ratemap.Decision?, string?
local function peek(self, key)
  return native.call(self.worker, "peek", self.policy, key, 1, true)
end

-- An unlimited key has no count.
---@param decision ratemap.Decision
---@return number
local function in_flight(decision)
  return decision.limit < math.huge and decision.limit - decision.remaining or 0
end

-- Returns the delay and the requests in flight with this one, or nil and "rejected" or another
-- message.
---@param key string
---@param commit boolean?
---@return number?, number|string
function Conn:incoming(key, commit)
  local decision, message
  if commit then
    decision, message = native.check(self.worker, { { self.policy, key } })
  else
    decision, message = peek(self, key)
  end
  self.committed = commit and decision and decision.allowed or false
  if not decision or not decision.allowed then
    return region.fail(not decision and message or "rejected")
  end

  local count = math.max(in_flight(decision) + (commit and 0 or 1), 1)
  if commit then
    local held = permits[self.worker]
    held[tostring(key)] = held[tostring(key)] or {}
    table.insert(held[tostring(key)], decision)
  end
  return self.unit_delay * math.floor((count - 1) / self.max), count
end

---@return boolean?
function Conn:is_committed()
  return self.committed
end

-- Releases a permit that this worker process took. Returns the requests that are still in flight.
---@param key string
---@return number?, string?
function Conn:uncommit(key)
  local held = permits[self.worker][tostring(key)]
  if not held then
    return nil, "not found"
  end
  table.remove(held, 1):release()
  permits[self.worker][tostring(key)] = held[1] and held

  local decision, message = peek(self, key)
  return decision and in_flight(decision), message
end

---@param key string
---@param latency number? The request's time, which adjusts later delays.
---@return number?, string?
function Conn:leaving(key, latency)
  if latency then
    self.unit_delay = (self.unit_delay + latency) / 2
  end
  return self:uncommit(key)
end

---@param max integer
function Conn:set_conn(max)
  configure(self, max, self.burst)
end

---@param burst integer
function Conn:set_burst(burst)
  configure(self, self.max, burst)
end

return Conn
