-- Loads the C library for this version of Lua. It is private to the other modules.

---@alias ratemap.Worker lightuserdata
---@alias ratemap.Rule userdata
---@alias ratemap.Headers string|table<string, string|string[]> Lines, or names with their values.
---@alias ratemap.Check { [1]: string, [2]: string, [3]: number? } A policy, a key and a cost.

---@class ratemap.Decision
---@field allowed boolean
---@field reason string
---@field policy string
---@field limit number
---@field remaining number
---@field debt number
---@field retry_after number Seconds; math.huge if waiting does not help.
---@field reset_after number
---@field delay number
---@field headers table<string, string>
---@field release fun(self: ratemap.Decision) Collecting the decision also releases its permits.
---@field renew fun(self: ratemap.Decision): boolean

-- `check`, `check_request` and `poll` also give the check's state: the HTTP status to refuse with
-- or 0, the seconds to wait, and whether to poll after that. `check_request` gives false if it needs
-- the body. `headers` gives those to add, and those that replace the application's.
---@class ratemap.Native
---@field version string
---@field BODY_MAX integer
---@field ffi_limit lightuserdata
---@field worker fun(config: string): ratemap.Worker
---@field open fun(worker: ratemap.Worker, reload: string?): has_map: boolean, message: string?
---@field rule fun(policy: string, has_key: boolean): ratemap.Rule
---@field check fun(worker: ratemap.Worker, checks: ratemap.Check[]): ratemap.Decision?, any, number, boolean
---@field check_request fun(worker: ratemap.Worker, fails_closed: boolean, status: integer, method: string, target: string, host: string?, peer: string?, headers: ratemap.Headers, body: string?, rule: ratemap.Rule?, key: string?, cost: (number|string)?): (ratemap.Decision|false)?, integer, number, boolean
---@field poll fun(check: ratemap.Decision): integer?, any, boolean
---@field headers fun(check: ratemap.Decision, theirs: ratemap.Headers): table<string, string>, table<string, string>
---@field refusal fun(check: ratemap.Decision, request: ratemap.Headers): headers: table<string, string>, content_type: string?, body: string
---@field needs_end fun(check: ratemap.Decision): boolean
---@field needs_response fun(check: ratemap.Decision): boolean
---@field respond fun(check: ratemap.Decision, status: integer, headers: ratemap.Headers)
---@field finish fun(check: ratemap.Decision)
---@field field fun(check: ratemap.Decision?, name: string): string?
---@field denies fun(worker: ratemap.Worker, fails_closed: boolean, rule: ratemap.Rule, key: string): denies: boolean, needs_action: boolean
---@field call fun(worker: ratemap.Worker, verb: string, policy: string, key: string, cost: number?, may_block: boolean): ratemap.Decision?, string?
---@field limit fun(worker: ratemap.Worker, definition: string, key: string, commit: boolean?): delay: number?, remaining_or_error: any
---@field sleep fun(seconds: number)
---@field log_once fun(message: string)
---@field next_log_line fun(): string?
local native = require("ratemap.native" .. _VERSION:gsub("%D", ""))

return native
