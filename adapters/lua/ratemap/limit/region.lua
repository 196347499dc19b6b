-- What the classes in this folder share. The name of a shared dictionary becomes that of a region,
-- and each limit becomes a dynamic policy in it.

local host = require("ratemap.host")
local native = require("ratemap.native")

local region = {}

---@type table<string, ratemap.Worker>
local workers = {}

-- It opens nothing, so that nginx's master does not create a region that its workers cannot use.
---@param name string A region's name, or a URL or a path.
---@return ratemap.Worker
function region.worker(name)
  if not workers[name] then
    workers[name] = native.worker(name:find("/", 1, true) and name or "ratemap://" .. name)
  end
  host.flush_log()
  return workers[name]
end

region.limit = native.limit

-- LuaJIT compiles a call through its FFI into the caller's code, but not one through the C API.
if rawget(_G, "jit") then
  local ffi = require("ffi")
  local check = ffi.cast(
    "int (**)(void *, const char *, size_t, const char *, size_t, double *)",
    native.ffi_limit
  )[0]
  local results = ffi.new("double[2]")

  -- It compiles no conversion of a light userdata, so each worker's is made once.
  local pointers = setmetatable({}, {
    __index = function(known, worker)
      known[worker] = ffi.cast("void *", worker)
      return known[worker]
    end,
  })

  function region.limit(worker, policy, key, commit)
    if commit and type(key) == "string" then
      local status = check(pointers[worker], policy, #policy, key, #key, results)
      if status == 0 then
        return results[0], results[1]
      elseif status > 0 then
        return nil, "rejected"
      end
    end
    return native.limit(worker, policy, key, commit) -- an error has charged nothing
  end
end

-- Returns a failure as the classes of resty.limit do.
---@param message string
---@return nil, string
function region.fail(message)
  host.flush_log()
  return nil, message
end

return region
