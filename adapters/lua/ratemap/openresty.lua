-- Limits requests in the phases of nginx's Lua module.

local Gateway = require("ratemap.gateway")
local host = require("ratemap.host")
local native = require("ratemap.native")

local openresty = {}

---@type ratemap.Gateway?
local gateway

-- `lines` are the headers that this module has set, and `names` tell which checks have been made.
---@class ratemap.Request
---@field [integer] ratemap.Decision
---@field lines string[][]
---@field names string[]

-- An internal redirect replaces ngx.ctx, but nginx keeps the old one until the request ends.
---@type table<string, ratemap.Request>
local requests = setmetatable({}, { __mode = "v" })

---@return string
local function request_id()
  return ngx.var.connection .. " " .. ngx.var.connection_requests
end

---@return ratemap.Request?
local function find_request()
  return ngx.ctx.ratemap
    or (ngx.req.is_internal() and not ngx.is_subrequest and requests[request_id()])
    or nil
end

-- Call it in init_by_lua. `options` may have `on_error` and `status`.
---@param config string
---@param options { on_error: string?, status: integer? }?
function openresty.init(config, options)
  options = options or {}
  gateway = Gateway.new(config, options.on_error, options.status)
  gateway:reload()
end

---@return string
local function read_body()
  ngx.req.read_body()
  local path = ngx.req.get_body_file()
  if not path then
    return ngx.req.get_body_data() or ""
  end
  local file = assert(io.open(path, "rb"))
  local head = file:read(native.BODY_MAX + 1)
  file:close()
  return head or ""
end

---@param name string
---@return string[]
local function values_of(name)
  local values = ngx.header[name]
  return type(values) == "table" and values or { values }
end

---@param request ratemap.Request
---@param check ratemap.Decision
local function add_headers(request, check)
  local theirs = ngx.resp.get_headers(0)
  local added, replacing = native.headers(check, theirs)
  for name, value in pairs(added) do
    local values = values_of(name)
    values[#values + 1] = value
    ngx.header[name] = values
    table.insert(request.lines, { name, value })
  end
  for name, value in pairs(replacing) do
    ngx.header[name] = value
    table.insert(request.lines, { name, value })
  end
end

---@param request ratemap.Request
local function remove_headers(request)
  for _, line in ipairs(request.lines) do
    local values = values_of(line[1])
    for index, value in ipairs(values) do
      if value == line[2] then
        table.remove(values, index)
        ngx.header[line[1]] = values
        break
      end
    end
  end
  request.lines = {}
end

-- Without a body of ours, nginx sends the site's error page.
---@param check ratemap.Decision
---@param status integer
---@param request_headers ratemap.Headers
local function refuse(check, status, request_headers)
  local headers, content_type, body = native.refusal(check, request_headers)
  for name, value in pairs(headers) do
    ngx.header[name] = value
  end
  if content_type then
    ngx.status = status
    ngx.header["Content-Type"] = content_type
    ngx.header["Content-Length"] = #body
    ngx.print(body)
  end
  return ngx.exit(status)
end

---@param request ratemap.Request?
---@param name string
---@return boolean
local function is_repeated(request, name)
  for _, earlier in ipairs(request and request.names or {}) do
    if earlier == name then
      return ngx.req.is_internal()
    end
  end
  return false
end

-- Checks the request by the routes, or by one policy. It waits out a delay, and ends a request that
-- is refused. Without `key`, the key is the client's address.
---@param policy string?
---@param key string?
---@param cost (number|string)?
function openresty.access(policy, key, cost)
  assert(gateway, "ratemap: call init in init_by_lua first")
  local request, name = find_request(), policy and policy .. " " .. (key or "") or ""
  if is_repeated(request, name) then
    return
  end

  local rule = policy and gateway:rule(policy, key ~= nil)
  local var, headers = ngx.var, ngx.req.get_headers(0)
  local check, status, seconds, is_pending = gateway:check({
    method = ngx.req.get_method(),
    target = var.request_uri,
    host = var.host,
    peer = var.remote_addr,
    headers = headers,
    read_body = read_body,
  }, rule, key, cost)
  host.flush_log()
  if not check then
    return
  end

  request = request or { lines = {}, names = {} }
  ngx.ctx.ratemap, requests[request_id()] = request, request
  table.insert(request, check)
  table.insert(request.names, name)
  if is_pending then
    local polled, delay = host.await(check, seconds)
    status, seconds = assert(polled), delay
  end
  if seconds > 0 then
    host.sleep(seconds)
  end
  add_headers(request, check)
  if status ~= 0 then
    return refuse(check, status, headers)
  end
end

---@param request ratemap.Request
local function respond(request)
  for _, check in ipairs(request) do
    if native.needs_response(check) then
      local headers = ngx.resp.get_headers(0)
      native.respond(check, ngx.status, headers)
    end
  end
end

-- Merges the rate limit headers with the application's, and settles the request before the client
-- has its response.
function openresty.header_filter()
  local request = find_request()
  if request then
    respond(request)
    remove_headers(request)
    for _, check in ipairs(request) do
      add_headers(request, check)
    end
  end
end

-- Releases the request's permits, and charges or refunds what is left to settle.
function openresty.log()
  local request = find_request()
  if request then
    respond(request)
    Gateway.finish(request)
  end
end

-- A field of the request's last check, such as "status" or "remaining".
---@param name string
---@return string?
function openresty.field(name)
  local request = find_request()
  return native.field(request and request[#request], name)
end

return openresty
