std = "min+ngx_lua"
read_globals = { "act", "core", "filter" } -- HAProxy's
max_comment_line_length = false -- an annotation cannot be wrapped
files["bench/subjects/token_bucket.lua"] = { read_globals = { "ARGV", "KEYS", "redis" } }
