-- What the HAProxy and OpenResty modules share: their settings, their start and their checks.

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

-- `read_body` is called with `context` if a key is in the body, and gives nil if that has not come.
---@class ratemap.HttpRequest
---@field method string
---@field target string
---@field host string?
---@field peer string?
---@field headers ratemap.Headers
---@field read_body fun(context: any): string?
---@field context any

-- Returns what native.check_request does.
---@param http ratemap.HttpRequest
---@param rule ratemap.Rule?
---@param key string?
---@param cost (number|string)?
---@return (ratemap.Decision|false)?, integer, number, boolean
function Gateway:check(http, rule, key, cost)
  local check, status, seconds, is_pending, body
  repeat
    check, status, seconds, is_pending = native.check_request(
      self.worker,
      self.fails_closed,
      self.status,
      http.method,
      http.target,
      http.host,
      http.peer,
      http.headers,
      body,
      rule,
      key,
      cost
    )
    body = check == false and http.read_body(http.context) or nil
  until not body
  return check, status, seconds, is_pending
end

---@param checks ratemap.Decision[]
function Gateway.finish(checks)
  for _, check in ipairs(checks) do
    native.finish(check)
  end
  host.flush_log()
end

return Gateway
