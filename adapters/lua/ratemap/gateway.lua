-- What the HAProxy and OpenResty modules share: their settings, their start and their rules.

local host = require("ratemap.host")
local native = require("ratemap.native")

---@class ratemap.Gateway
---@field worker ratemap.Worker
---@field config string
---@field fails_closed boolean
---@field status integer
---@field rules table<boolean, table<string, ratemap.Rule>>
local Gateway = {}
Gateway.__index = Gateway

---@param config string
---@param on_error string?
---@param status (string|number)?
---@return ratemap.Gateway
function Gateway.new(config, on_error, status)
  local number = tonumber(status or 429)
  assert(
    number and number % 1 == 0 and number >= 400 and number <= 599,
    "ratemap: the status must be from 400 to 599"
  )
  assert(
    not on_error or on_error == "allow" or on_error == "deny",
    "ratemap: on_error must be allow or deny"
  )
  return setmetatable({
    worker = native.worker(config),
    config = config,
    fails_closed = on_error == "deny",
    status = math.floor(number),
    rules = { [true] = {}, [false] = {} },
  }, Gateway)
end

-- For a master process. It raises an error only if there is no region to enforce.
function Gateway:reload()
  local has_map, message = native.open(self.worker, self.config)
  host.flush_log()
  if not has_map then
    error("ratemap: " .. message, 0)
  elseif message then
    host.log("keeping the live policies: " .. message)
  end
end

-- A rule caches its policy, and remembers what it has logged.
---@param policy string
---@param has_key boolean
---@return ratemap.Rule
function Gateway:rule(policy, has_key)
  local rules = self.rules[has_key]
  rules[policy] = rules[policy] or native.rule(policy, has_key)
  return rules[policy]
end

---@param checks ratemap.Decision[]
function Gateway.finish(checks)
  for _, check in ipairs(checks) do
    native.finish(check)
  end
  host.flush_log()
end

return Gateway
