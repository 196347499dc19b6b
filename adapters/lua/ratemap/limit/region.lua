-- What the classes in this folder share. The name of a shared dictionary becomes that of a region,
-- and each limit becomes a dynamic policy in it.

local host = require("ratemap.host")
local native = require("ratemap.native")

local region = {}

-- It opens nothing, so that nginx's master does not create a region that its workers cannot use.
---@param name string A region's name, or a URL or a path.
---@return ratemap.Worker
function region.worker(name)
  return native.worker(name:find("/", 1, true) and name or "ratemap://" .. name)
end

-- A rate has at most six decimals, and other amounts three.
---@param number number
---@param decimals integer
---@return string
function region.decimal(number, decimals)
  return (("%." .. decimals .. "f"):format(number):gsub("%.?0+$", ""))
end

-- Returns a failure as the classes of resty.limit do.
---@param message string
---@return nil, string
function region.fail(message)
  host.flush_log()
  return nil, message
end

return region
