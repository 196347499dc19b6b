-- HAProxy's actions, filter, sample fetch and converter. Load it with lua-load-per-thread.

local Gateway = require("ratemap.gateway")
local host = require("ratemap.host")
local native = require("ratemap.native")

local BODY_TIMEOUT_MS = 30000
local LOG_INTERVAL_MS = 200

-- HAProxy stops reading when about 1 KiB of its buffer is free.
local RESERVE_BYTES = 2048

local config =
  assert(os.getenv("RATEMAP_CONFIG"), "ratemap: put `setenv RATEMAP_CONFIG FILE` before this line")
local gateway = Gateway.new(config, os.getenv("RATEMAP_ON_ERROR"), os.getenv("RATEMAP_STATUS"))

-- A stream's checks. HAProxy runs each stream in a coroutine of its own, which is the key, so the
-- stream's private data stays free for other scripts.
---@class ratemap.Stream
---@field [integer] ratemap.Decision
---@field has_filter boolean?
---@field waits_for ("body"|"poll"|"delay")? Why its action has yielded.
---@field deadline_ms number? Of the body, or of the delay.

---@type table<thread, ratemap.Stream>
local streams = setmetatable({}, { __mode = "k" })

---@return ratemap.Stream
local function current_stream()
  local thread = coroutine.running()
  streams[thread] = streams[thread] or {}
  return streams[thread]
end

-- txn:done replaces the coroutine, so the checks move to the private data for the access log.
---@param txn table
---@param stream ratemap.Stream
---@param status integer
---@param headers table<string, string>
---@param content_type string?
---@param body string?
local function refuse(txn, stream, status, headers, content_type, body)
  local lines = { ["Content-Type"] = { content_type or "text/plain" } }
  for name, value in pairs(headers) do
    lines[name] = { value }
  end
  if not content_type then
    body = status == 429 and "Too Many Requests\n" or ""
  end
  Gateway.finish(stream)
  txn:set_priv({ ratemap = stream })
  txn:done({ status = status, headers = lines, body = body })
end

---@return number
local function now_ms()
  local now = core.now()
  return now.sec * 1000 + now.usec / 1000
end

-- HAProxy runs the action again after that time, or when the client sends something.
---@param stream ratemap.Stream
---@param reason "body"|"poll"|"delay"
---@param milliseconds number
---@return integer
local function yield(stream, reason, milliseconds)
  stream.waits_for = reason
  act.wake_time(math.ceil(math.min(milliseconds, 2 ^ 30)) + 1)
  return act.YIELD
end

-- HAProxy documents these two fetches as internal, but no other shows the end of a chunked body.
---@param txn table
---@return boolean
local function is_whole(txn)
  return txn.f:internal_htx_has_eom() == 1
end

---@param txn table
---@return boolean
local function is_full(txn)
  return txn.f:internal_htx_free_data() <= RESERVE_BYTES
end

-- Acts on the state of the stream's last check. HAProxy skips an action that yields after a
-- hang-up, and could then forward the request unchecked, so that request ends here.
---@param txn table
---@param stream ratemap.Stream
---@param status integer?
---@param seconds number
---@param is_pending boolean
---@return integer
local function follow(txn, stream, status, seconds, is_pending)
  local check = stream[#stream]
  if is_pending or seconds > 0 then
    if is_whole(txn) and not txn.req:may_recv() and not is_full(txn) then
      Gateway.finish(stream)
      txn:done()
    end
    stream.deadline_ms = now_ms() + seconds * 1000
    return yield(stream, is_pending and "poll" or "delay", seconds * 1000)
  elseif status and status ~= 0 then
    local headers, content_type, problem = native.refusal(check, txn.f:req_hdrs())
    for name, value in pairs((native.headers(check, ""))) do
      headers[name] = value
    end
    refuse(txn, stream, status, headers, content_type, problem)
  end
  return act.CONTINUE
end

-- Returns nil while more of it may come. One that does not fit in the buffer counts as too large.
---@param txn table
---@return string?
local function read_body(txn)
  if is_whole(txn) or txn.f:req_body_len() > native.BODY_MAX then
    return txn.f:req_body() or ""
  elseif is_full(txn) then
    native.log_once("a body with a key did not fit in HAProxy's buffer; set tune.bufsize 131072")
    return (" "):rep(native.BODY_MAX + 1)
  end
end

---@param txn table
---@param has_waited boolean
---@return integer
local function await_body(txn, has_waited)
  local stream = current_stream()
  if not has_waited then
    stream.deadline_ms = now_ms() + BODY_TIMEOUT_MS
  end
  if now_ms() >= stream.deadline_ms or not txn.req:may_recv() then
    refuse(txn, stream, 408, {})
  end
  return yield(stream, "body", stream.deadline_ms - now_ms())
end

---@param txn table
---@param rule ratemap.Rule?
---@param key string?
---@param cost (number|string)?
---@return integer
local function check_request(txn, rule, key, cost)
  local stream = streams[coroutine.running()]
  local waited_for = stream and stream.waits_for
  if waited_for then
    stream.waits_for = nil
  end
  if waited_for == "poll" then
    return follow(txn, stream, native.poll(stream[#stream]))
  elseif waited_for == "delay" then
    return follow(txn, stream, 0, (stream.deadline_ms - now_ms()) / 1000, false)
  end

  local fetch = txn.f
  local check, status, seconds, is_pending = gateway:check({
    method = fetch:method(),
    target = fetch:url(),
    peer = fetch:src(),
    headers = fetch:req_hdrs(),
    read_body = read_body,
    context = txn,
  }, rule, key, cost)
  if not check then
    return check == false and await_body(txn, waited_for == "body") or act.CONTINUE
  end
  stream = stream or current_stream()
  stream[#stream + 1] = check
  return follow(txn, stream, status, seconds, is_pending)
end

core.register_action("ratemap", { "http-req" }, check_request)

core.register_action("ratemap_policy", { "http-req" }, function(txn, policy, variable)
  local has_key = variable ~= "ip"
  local key = has_key and txn:get_var(variable) or nil
  return check_request(txn, gateway:rule(policy, has_key), key, txn:get_var("txn.ratemap_cost"))
end, 2)

core.register_action("ratemap_response", { "http-res" }, function(txn)
  local stream = streams[coroutine.running()] or {}
  for _, check in ipairs(stream) do
    local headers = txn.f:res_hdrs()
    if native.needs_response(check) then
      native.respond(check, txn.f:status(), headers)
    end
    local added, replacing = native.headers(check, headers)
    for name, value in pairs(added) do
      txn.http:res_add_header(name, value)
    end
    for name, value in pairs(replacing) do
      txn.http:res_set_header(name, value)
    end
    if not stream.has_filter and native.needs_end(check) then
      native.log_once(
        "a permit or a response time ends at the response's headers; add `filter lua.ratemap`"
      )
      native.finish(check)
    end
  end
  return act.CONTINUE
end)

-- Only a filter learns of the end of every stream. HAProxy calls `new` in the stream's coroutine.
local Filter = { id = "ratemap", flags = filter.FLT_CFG_FL_HTX }
Filter.__index = Filter

function Filter.new()
  local stream = current_stream()
  stream.has_filter = true
  return setmetatable({ stream = stream }, Filter)
end

function Filter:end_analyze()
  Gateway.finish(self.stream)
  return filter.CONTINUE
end

core.register_filter("ratemap", Filter, function(class)
  return class
end)

core.register_fetches("ratemap", function(txn, field)
  local private = txn:get_priv()
  local stream = type(private) == "table" and private.ratemap or streams[coroutine.running()]
  return native.field(stream and stream[#stream], field) or "" -- HAProxy would turn nil into 0
end)

core.register_converters("ratemap_denies", function(key, policy)
  local denies, needs_action =
    native.denies(gateway.worker, gateway.fails_closed, gateway:rule(policy, false), key)
  if needs_action then
    local message = "policy %s waits or takes permits, so it needs lua.ratemap_policy"
    native.log_once(message:format(policy))
  end
  return denies
end)

-- All threads share the worker. `haproxy -c` runs neither function, so it changes no region.
if core.thread <= 1 then
  core.register_init(function()
    gateway:reload()
  end)
  core.register_task(function()
    while true do
      host.flush_log()
      core.msleep(LOG_INTERVAL_MS)
    end
  end)
end
