-- The log and the timer of the program that runs Lua: nginx, HAProxy or any other.

local native = require("ratemap.native")

local host = {}

local ngx, core = rawget(_G, "ngx"), rawget(_G, "core")

---@param message string
function host.log(message)
  if ngx then
    ngx.log(ngx.ERR, "ratemap: ", message) -- nginx hides warnings by default
  elseif host.has_event_loop then
    core.Warning("ratemap: " .. message)
  else
    io.stderr:write("ratemap: ", message, "\n")
  end
end

host.has_event_loop = ngx ~= nil or (type(core) == "table" and core.msleep ~= nil)

function host.flush_log()
  local line = native.next_log_line()
  while line do
    host.log(line)
    line = native.next_log_line()
  end
end

-- Both servers count in milliseconds from a cached time, so one more keeps a delay from ending early.
---@param seconds number
function host.sleep(seconds)
  local milliseconds = math.ceil(seconds * 1000) + 1
  if ngx then
    ngx.sleep(milliseconds / 1000)
  elseif host.has_event_loop then
    core.msleep(milliseconds)
  else
    native.sleep(seconds)
  end
end

-- Waits for Redis or a permit. Returns the status and the delay, or nil and a message.
---@param check ratemap.Decision
---@param seconds number
---@return integer?, any
function host.await(check, seconds)
  local status, is_pending
  repeat
    host.sleep(seconds)
    status, seconds, is_pending = native.poll(check)
  until not is_pending
  host.flush_log()
  return status, seconds
end

return host
