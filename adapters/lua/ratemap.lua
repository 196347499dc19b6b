-- A limiter for a program's own keys. In nginx and HAProxy, a check that must wait yields.

local host = require("ratemap.host")
local native = require("ratemap.native")

local ratemap = { version = native.version }

-- A policy is a name from the policy file, or a definition such as "10/minute". Each call returns
-- nil and a message if it fails.
---@class ratemap.Limiter
---@field package worker ratemap.Worker
local Limiter = {}
Limiter.__index = Limiter

-- `config` is a policy file's path, or a URL such as "ratemap://NAME". It stays open until the
-- process ends.
---@param config string
---@return ratemap.Limiter?, string?
function ratemap.open(config)
  local worker = native.worker(config)
  local has_map, message = native.open(worker)
  host.flush_log()
  if not has_map then
    return nil, message
  end
  return setmetatable({ worker = worker }, Limiter), nil
end

-- Admits and charges all the checks, or none.
---@param checks ratemap.Check[]
---@return ratemap.Decision?, string?
function Limiter:check_all(checks)
  local decision, message, seconds, is_pending = native.check(self.worker, checks)
  host.flush_log()
  if decision and is_pending then
    local status, failure = host.await(decision, seconds)
    if not status then
      return nil, failure
    end
  end
  return decision, not decision and message or nil
end

---@param policy string
---@param key string
---@param cost number?
---@return ratemap.Decision?, string?
function Limiter:check(policy, key, cost)
  return self:check_all({ { policy, key, cost } })
end

---@param verb string
---@return fun(self: ratemap.Limiter, policy: string, key: string, cost: number?): ratemap.Decision?, string?
local function call_for(verb)
  return function(self, policy, key, cost)
    local decision, message =
      native.call(self.worker, verb, policy, key, cost, not host.has_event_loop)
    host.flush_log()
    return decision, message
  end
end

Limiter.peek = call_for("peek")
Limiter.charge = call_for("charge")
Limiter.refund = call_for("refund")

local reset = call_for("reset")

---@param policy string
---@param key string
---@return true?, string?
function Limiter:reset(policy, key)
  local decision, message = reset(self, policy, key)
  return decision and true, message
end

return ratemap
