#include "replay/known_formats.h"

#define REQUEST "\"$_clear_request\"$_combined_headers"
#define COMMON  "${_user}[$_time] " REQUEST
#define HAPROXY                                                                                    \
    "$remote_addr:$remote_port [$_start_time] $frontend $server $_number/$_timers_ms $status "     \
    "$_any\""
#define ELB                                                                                        \
    " $balancer $remote_addr:$remote_port $target $_duration_part $_duration_part "                \
    "$_duration_part $status $_number $_number $_number \"$request\" \"$http_user_agent\"$_any"
#define ENVOY_START "[$_start_time] \"$request\" $status $flags "
#define ENVOY_END                                                                                  \
    "$_number $_number $_duration_ms $_number \"$http_x_forwarded_for\" \"$http_user_agent\" "     \
    "\"$http_x_request_id\" \"$host\" \"$upstream\""

const struct known_format known_formats[] = {
    {"combined", ESCAPING_BACKSLASH, false, "$remote_addr " COMMON},
    {"combined", ESCAPING_BACKSLASH, false, "$_client - " COMMON},

    /* Two addresses could also be a client and its proxy, in either order. Only a name shows that
     * the first field is the server: "-" may be a missing X-Forwarded-For. */
    {"combined", ESCAPING_BACKSLASH, false, "- $remote_addr " COMMON},
    {"combined", ESCAPING_BACKSLASH, false, "$_server_name $remote_addr " COMMON},
    {"combined", ESCAPING_BACKSLASH, true, "$_server_address $remote_addr " COMMON},

    {"combined", ESCAPING_BACKSLASH, false, "$_server_tag:$_number $_client - " COMMON},
    {"combined", ESCAPING_BACKSLASH, false, "$_server $_server $remote_addr - " COMMON},
    {"combined", ESCAPING_BACKSLASH, false, "$remote_addr ${_user}[$_time]" REQUEST},

    {"haproxy", ESCAPING_HASH, false, HAPROXY "$request\"$_any"},
    {"haproxy", ESCAPING_HASH, false, HAPROXY "$request"}, /* truncated at 1,024 bytes */
    {"alb", ESCAPING_BACKSLASH, false, "$type $_time" ELB},
    {"alb", ESCAPING_BACKSLASH, false, "$_start_time" ELB}, /* a Classic Load Balancer */
    {"envoy", ESCAPING_NONE, false, ENVOY_START ENVOY_END},
    {"envoy", ESCAPING_NONE, false, /* Istio */
     ENVOY_START "$details $termination \"$failure\" " ENVOY_END
                 " $cluster $upstream_local $local $remote_addr:$remote_port $_any"},
};

#define RFC_5424 "<$_number>1 $time $host $program $pid $id "
#define RFC_3164 "$month $_number $_hour:$_minute:$_decimal_second "

const char *const wrappers[] = {
    "$_tag | $_any",               /* docker compose logs */
    "$_time stdout $flag $_any",   /* CRI */
    "$_time stderr $flag $_any",   /* CRI */
    RFC_5424 "- $_any",            /* without structured data */
    RFC_5424 "[$data] $_any",      /* with it */
    "<$_number>$_any",             /* the priority before RFC 3164 */
    RFC_3164 "$_tag: $_any",       /* as a program sends it */
    RFC_3164 "$host $_tag: $_any", /* rsyslog's traditional file format, and journalctl */
    "$_time $host $_tag: $_any",   /* rsyslog's file format, short-iso and short-unix */
    "$weekday $_year-$_month-$_day $clock $zone $host $_tag: $_any", /* short-full */
    "[$uptime] $host $_tag: $_any",                                  /* short-monotonic */
    "$_time $_any",                                                  /* docker logs --timestamps */
    "[pod/$name] $_any",                                             /* kubectl logs --prefix */
};
