ratemap(1) "ratemap"

# NAME

ratemap - check, configure and monitor rate limits shared between processes

# SYNOPSIS

*ratemap* _COMMAND_ [*-c* _FILE_] [_ARGUMENT_...]++
*ratemap* [_COMMAND_] *--help*++
*ratemap --version*

# DESCRIPTION

A policy file, described in *ratemap.ini*(5), defines rate limits called
_policies_. It also names a _region_, the shared memory that stores the usage of
each _key_. *ratemap* operates on that region while servers and other programs
are using it.

*apply*, *check*, *charge*, *serve*, *sync* and the commands that set a record
create the region if it does not exist. Only *apply*, *serve*, and *sync* on
SIGHUP change the policies of an existing region. The other commands use the
live policies. Except for *verify*, they print a note on standard error if the
file differs from them.

A key is any string of 1 to 4,096 bytes. Put *--* before a key that starts with
*-*. Messages and reports show control characters, bidirectional overrides and
invalid UTF-8 as \\xNN.

# OPTIONS

Every command accepts these options, before or after the command name.

*-c*, *--config* _FILE_
	The policy file. The default is *$RATEMAP_CONFIG*. *suggest* reads none.
	A URL such as *ratemap://*_NAME_ selects a region without a file, such as that
	of another limiter's store. Its query may hold settings of *[ratemap]*.

*--json*
	Print JSON. Times are in seconds.

*-h*, *--help*
	List the commands, or describe one command.

*--version*
	Print the version.

# COMMANDS

## Policies

*validate* [*--strict*]
	Validate the policy file, and describe each policy, its memory use and each
	route, with a calendar policy's next reset and a policy's ban steps. Print a
	warning on standard error for each likely mistake. Does not
	open or create a region.

	*--strict*
		Exit with 2 if there is a warning.

*apply* [*--dry-run*] [*--yes*]
	Add, change and remove policies and routes so that the region matches the
	file, and print the changes. Checks are not interrupted, and each key keeps
	its usage. If the file is invalid or memory is short, nothing changes.
	Warnings are printed as by *validate*.

	On a terminal, *apply* asks before it removes a policy that has live keys.
	Any answer but *y* or *yes* changes nothing, and the exit status is 2.

	*--dry-run*
		Print the changes and verify that there is enough memory, without
		applying them.

	*--yes*
		Do not ask before removing a policy. *--json* implies it.

*replay* [_LOG_...] [*--log-format* _FORMAT_] [*--policy* _P_] [*--html* _FILE_] [*--decisions*]
	Run access logs through the routes in time order. Report the denials, the
	affected clients, and the smallest limits that leave 99% and 100% of clients
	unaffected, with the shares of requests and of clients that each would deny.
	Does not use the live region or Redis.

	If _LOG_ is *-* or absent, standard input is read. Requests are sorted by
	time across all files, and those with the same time keep their order. See
	LOG FORMATS and REPLAY RULES. If standard error is a terminal, it shows a
	progress bar.

	The input may consist of events instead. _SECONDS_ is Unix time, exact to
	the nanosecond, and a field that starts with *#* begins a comment. Events
	run in input order, and one that is earlier than the latest event of its
	policy runs at that latest time. They use the policies as configured, but on
	one host, and the report is one summary line.
	An event has this form:

		_SECONDS_ _POLICY_[,_POLICY_...] _KEY_ [_COST_]

	*--log-format* _FORMAT_
		The nginx *log_format* or Apache *LogFormat* that wrote the logs: the
		whole directive, or only its string. _FORMAT_ may also be *combined*,
		*haproxy*, *alb* or *envoy*, to read only the lines of that format.

	*--policy* _P_[,_P_...]
		Use policy _P_ instead of the routes, with the client address as the
		key. Required if the file has no routes. For events, use _P_ instead of
		each event's policy.

	*--html* _FILE_
		Also write an HTML report with charts, which needs no scripts and no
		network. An existing _FILE_ is overwritten only if it is empty or HTML.

	*--decisions*
		Print each decision as a line of JSON instead of the report.

*suggest* [_LOG_...] [*--log-format* _FORMAT_]
	Print a commented starter policy file for the traffic in access logs, which
	are read as by *replay*. Its limits are round numbers that leave 99.9% of
	clients unaffected, except that a login's limit stays strict. Each states
	what it would deny, and has *dry_run = true*. *keys* is four times the
	clients of the busiest hour, and at least 1,000. The exit status is 2 if the
	input has no requests. The routes are:

	- Up to 5 paths named like login, sign_in, token, register or password, with
	  10 to 20 POSTs in 15 minutes. A login gets *refund_on* if its failures
	  have status 401 or it is WordPress's, and otherwise a hint.
	- Up to 8 folders of mostly static files that have 1% of the requests, with
	  one limit for all, of at least 600 a minute.
	- Up to 5 paths that have 5% of the pages, and */\** for the rest. Each gets
	  at least 60 a minute, or 200 if many requests are for static files. A
	  folder with most of the pages is divided.

	A path that gets only statuses such as 404 has no route. Neither has a
	single id, or a segment with characters other than letters, digits, *.\_~-*
	and encoded non-ASCII text.

	A private address that mostly sends X-Forwarded-For goes into
	*trusted_proxies*. Any other sign of a proxy gets a note, and so does a
	short log. Notes go to standard error and into the file.

## Keys

The cost _C_ is a non-negative number, and is 1 by default. It is rounded up to
thousandths.

Routes count an IPv6 client under its network or its IPv4 address. Given an IPv6
address that has no usage of its own, *peek* and *refund* use that key, and
*reset* always clears both. *check* and *charge* use the text as it is written.
Each command names the routes' key on standard error if that key has usage.

*check* _POLICY_[,_POLICY_...] _KEY_ [*--cost* _C_] [*--wait*]
	Check one request, and charge it if it is admitted. With several policies,
	either all are charged or none is. If a leaky bucket delays the request,
	sleep for that delay.

	*--wait*
		If the request is denied, sleep until it is admitted, unless its cost
		can never be admitted. Waiting commands are admitted in no particular
		order.

*peek* _POLICY_ _KEY_ [*--cost* _C_]
	Show the key's remaining quota without charging it, and a calendar policy's
	next reset. The exit status is the one that *check* would have.

*charge* _POLICY_ _KEY_ [*--cost* _C_]
	Charge the key even if that puts it in debt. The charge is denied only if
	the table is full and *when_full* is *deny*.

*refund* _POLICY_ _KEY_ [*--cost* _C_]
	Refund up to _C_ of the key's unexpired charges, most recent first, and
	print the amount returned.

*reset* _POLICY_ _KEY_
	Clear the key's usage under the policy, and end its ban there. A ban of the
	client's address stays.

## Overrides, credits and bans

Each of these is a _record_. An IP address stands for the key that routes count
it under, such as its /64, but a record is looked up and removed under both. A
_DURATION_ is like 90s, 15m or 7d. Without *--for*, an override, a ban or an
allowed network lasts until it is removed. A command that has no effect says so
on standard error, and exits with 0.

*--from* reads one entry from each line of _FILE_, or of standard input if
_FILE_ is *-*. A space, tab, comma or semicolon separates the fields, so quote a
key that contains one. A comment starts with *#*. If a line is invalid or the
entries do not all fit, none is set.

*override* _POLICY_ [_KEY_] [*--limit* _LIMIT_] [*--burst* _B_] [*--weight* _W_] [*--unlimited*] [*--for* _DURATION_] [*--clear*] [*--from* _FILE_]
	Replace the policy's limit for one key, which keeps its usage. Give _KEY_
	with *--limit*, *--unlimited* or *--clear*, or give a _FILE_ whose lines are
	_KEY LIMIT_ or _KEY_ *unlimited*.

	*--weight* _W_
		In a fair-share policy, give the key _W_ times the usual share, from 1 to
		1000. It takes the place of *--limit*, and of _LIMIT_ in a file.

*overrides* [_POLICY_]
	List the overrides and credits, with the time left.

*grant* _POLICY_ _KEY_ [_AMOUNT_] [*--for* _DURATION_] [*--clear*]
	Add _AMOUNT_ to the key's credit, which it spends after its regular
	allowance, or remove the credit with *--clear*. By default it ends with the
	current window, or after a day if the policy has no fixed windows.

*ban* [_KEY_] [*--policy* _P_] [*--for* _DURATION_] [*--reason* _TEXT_] [*--from* _FILE_] [*--cluster*]
	Deny every HTTP request from the IP address or CIDR range _KEY_.

	*--policy* _P_
		Deny the key _KEY_ in policy _P_ instead.

	*--cluster*
		Send the record to every host through Redis. A cluster policy's records
		are always sent.

*unban* _KEY_ [*--policy* _P_]
	End the ban of an address or network, and the key's ban in every policy or
	only in _P_. Ending an automatic ban also clears the key's usage. _KEY_ may
	be a digest.

*bans* [*--policy* _P_]
	List the bans and allowed networks, with the time left, an automatic ban's
	step, and the reason.

*allow* [_NETWORK_] [*--for* _DURATION_] [*--reason* _TEXT_] [*--clear*] [*--from* _FILE_] [*--cluster*]
	Exempt the HTTP requests of an address or CIDR range from limits and bans,
	or end that with *--clear*.

## Finding out why

A key that is a credential is found by its value, and is shown as a digest.

*show* _KEY_
	Show the key's usage, next reset, override, credit, ban and recent denials
	in every policy. For an address, also show the banned and allowed networks
	that contain it.

*denials* [*--key* _KEY_] [*--policy* _P_] [*--since* _TIME_] [*--follow*]
	List the denial log, oldest first, in local time.

	*--since* _TIME_
		A time of day such as 10:00, a duration such as 15m, or a date such as
		YYYY-MM-DD or YYYY-MM-DDT10:00.

	*--follow*
		Keep running, and print each entry that appears or changes.

*explain* _METHOD_ _TARGET_ [*--from* _ADDRESS_] [*--header* _HEADER_] [*--data* _TEXT_]
	Show the routes that match an HTTP request, their keys and the verdict.
	Charges nothing. The exit status is 1 if the request would be refused.

	*--from* _ADDRESS_
		The peer's address. The default is 127.0.0.1.

	*-H*, *--header* _HEADER_
		A request header, such as 'Host: shop.example'. May be repeated.

	*--data* _TEXT_
		The request's body, for *form:* and *json:* keys. It is sent as a form,
		or as JSON if it starts with {, unless *-H* gives a Content-Type.

## Monitoring

*stats* [*--prometheus*]
	Print the counters of each policy and route, the number of live keys, check
	latency, and the number of unmatched and failed HTTP requests. Also count
	the bans, overrides and credits. Fair-share and concurrency policies show
	what is in use, and how many requests are waiting. Cluster
	policies also show lease and Redis statistics. A route's *response_fallbacks*
	counts the requests whose response was not seen, or had no valid cost.

	*--prometheus*
		Print in the Prometheus text format. Cannot be used with *--json*.

*top* [*--interval* _SECONDS_]
	Show each policy's request rates, table usage and bans, and the most denied keys.
	For a fair share, also show how much is in use, and the keys that use the most.
	Press *q* to quit. Without a terminal, or with *--json*, measure one
	interval and print once.

	*--interval* _SECONDS_
		The refresh interval, from 0.05 to 3600. The default is 1.

## Services

Both services run in the foreground. SIGHUP applies the policy file again. On
SIGTERM or SIGINT they return unused leases to Redis and exit with 0.

*serve* [*--listen* _ADDRESS_] [*--workers* _N_] [*--idle-timeout* _SECONDS_] [*--envoy* _ADDRESS_] [*--admin* _ADDRESS_]
	Serve checks over HTTP. A worker process that dies is restarted. There is no
	TLS and no authentication, so anyone who can connect can use up the quota of
	any key.

	At start, *serve* applies the file's additions and changes and logs them,
	unless the region has *reconfigure = apply*. It warns about each route that
	needs a body or a response, because forward auth sees neither.

	*/check/*_POLICY_[,_POLICY_...]*?key=*_KEY_*&cost=*_C_
		Responds with 200 or 429. The default key is the client address.

	*/auth*
		The forward-auth endpoint for reverse proxies. It uses the routes.
		Envoy's ext_authz filter calls it with the path prefix */auth*.

	*/metrics*, */healthz*
		Prometheus metrics, and a health check of the region.

	*--listen* _ADDRESS_
		_ADDR_:_PORT_ or *unix:*_PATH_. The default is 127.0.0.1:8080. Port 0
		selects a free port. The umask sets a Unix socket's permissions.

	*--envoy* _ADDRESS_
		Also listen here as Envoy's rate limit service (v3) and gRPC's health
		check, over cleartext HTTP/2. It applies the *[descriptor]* sections of
		*ratemap.ini*(5).

	*--admin* _ADDRESS_
		Open a second listener, with a worker of its own, for the calls that
		change or list keys. Each has the name and the JSON of a command, as in
		*POST /ban?key=*_KEY_*&for=1d* or *GET /show?key=*_KEY_. *POST
		/release?permit=*_PERMIT_ releases a permit that */check* has given.
		Anyone who can connect can lift limits and bans.

	*--workers* _N_
		The number of worker processes. The default is one per CPU.

	*--idle-timeout* _SECONDS_
		Close a connection that takes this long to begin its next request, to
		send one whole request, or to read one response. A gRPC connection that
		has made a call may stay idle. The default is 30.

*sync*
	Run the syncer, which makes this host's calls to Redis. A policy with
	*scope = cluster* needs a syncer on each host; *serve* includes one. You can
	run several. One is active, and another takes over if it is killed or
	stopped.

	It logs on standard error when it becomes active or inactive, and when Redis
	becomes unreachable or recovers. It stays idle while there is no cluster
	policy, and follows changes that another process applies. It exits with 2 if
	the region is private, destroyed or split, or if the build has no Redis
	support.

## Maintenance

*save* [_SNAPSHOT_]
	Write usage, records and the denial log to _SNAPSHOT_, or to the policy
	file's *snapshot*. The file is replaced atomically, and checks continue.
	Each key is saved as it was at some instant during the save. If the region
	does not exist, the command fails and leaves the file alone.

*verify*
	Scan the whole region, and list any corruption and duplicate keys. Does not
	change the region or interrupt checks.

*destroy*
	Remove the region and all its state. Processes that have it open get errors
	until they reopen it. A file that is not a ratemap region is never removed.

# LOG FORMATS

A log may be gzipped, also in several members. Its text must be UTF-8, or UTF-16
with a byte-order mark, with any line ending. Blank lines and comments that
start with *#* are ignored. A time without a zone is UTC.

A line is skipped and counted if it matches no format, is longer than 65,536
bytes, or is a request that a server would reject with status 400. The first
five are reported on standard error.

The exit status is 2 if no line is valid, or if a gzip file is corrupt or
truncated. Without *--log-format*, it is also 2 if several of a file's requests,
and more than 1% of them, are in no known format. Error log lines, and Combined
lines with a truncated request or an invalid time, do not count toward that
share.

## Formats that need no option

Common and Combined
	A line may start with a virtual host. A quoted field directly after the user
	agent is read as X-Forwarded-For, and later fields are ignored. Escape
	sequences are decoded. A truncated line is accepted if its request is
	complete. A request that the server could not parse has no method and the
	path */*. A line needs *--log-format* if it starts with a list of addresses
	or has another quoted field before the request. So does one that starts with
	two addresses, unless an earlier line had a name as its virtual host.

JSON lines
	From nginx, Caddy, Traefik, Envoy Gateway, Istio and Cloudflare Logpush. The
	fields are listed below.

HAProxy
	The format of *option httplog*. The last timer is the response time.
	Captured headers are ignored, because the line does not name them.

AWS ALB
	Also the Classic Load Balancer. The host is that of the logged URL.

Envoy
	The default format of Envoy, which has only X-Forwarded-For for the client,
	and that of Istio.

W3C
	From IIS and CloudFront. The file needs its *#Fields:* line, with *date*,
	*time* and *c-ip*. *sc-status*, *time-taken* and *cs-host* are read too. A
	header is a field such as *cs(User-Agent)*, or *sc(X-Cost)* for the
	response.

## Wrapped lines

Another program may have wrapped a line. The time of the inner line is used.

Docker
	The *json-file* driver, and *docker compose logs* without colours, with or
	without timestamps.

Kubernetes
	CRI log files, and *kubectl logs* with prefixes. A long line that the
	runtime has split is not joined.

syslog
	RFC 3164, RFC 5424, and rsyslog's default and traditional file formats.

journalctl
	The output modes *short*, its variants such as *short-iso*, and *json*.

## Fields of JSON lines

Fields are read from the top level and from a *request* object. The first one
that is present is used. A header whose value is empty, *-* or *REDACTED* counts
as missing. For other names, give *--log-format*.

Time
	*msec*, *StartUTC*, *StartLocal*, *ts*, *time_iso8601*, *time_local*,
	*@timestamp*, *timestamp*, *time*, *start_time*, *EdgeStartTimestamp*,
	*EdgeEndTimestamp*. The value may be ISO 8601, the Common Log Format's, or
	Unix time in seconds, milliseconds, microseconds or nanoseconds.

Address
	*remote_addr*, *remote_ip*, *ClientAddr*, *client_ip*, *clientip*, *client*,
	*ip*, *downstream_remote_address*, *ClientIP*, then the forwarded address.

Method
	The request line in *request*, then *request_method*, *RequestMethod*,
	*method*, *ClientRequestMethod*.

Target
	The request line in *request*, then *request_uri*, *RequestPath*,
	*ClientRequestURI*, *x-envoy-origin-path*, then *uri*, *url*, *path* or
	*ClientRequestPath* joined with *args*, *query_string* or *query*.

Any header, such as X-Api-Key
	*http_x_api_key*, *request_X-Api-Key*, *x_api_key*, or the header's name
	under *headers*, *request_headers* or *RequestHeaders*.

Aliases of X-Forwarded-For
	*xff*, *forwarded_for*, *ClientHost*.

Aliases of Referer
	*http_referrer*, *referrer*, *ClientRequestReferer*.

Aliases of User-Agent
	*useragent*, *agent*, *ClientRequestUserAgent*.

Aliases of Host
	*authority*, *:authority*, *ClientRequestHost*, *RequestHost*, then the
	virtual host in *vhost* or *server_name*.

Cookies
	The Cookie header, or the cookie's name under *Cookies*.

Status
	*status*, *DownstreamStatus*, *response_code*, *EdgeResponseStatus*,
	*status_code*.

Response time
	*request_time*, Traefik's *Duration*, Caddy's or Envoy's *duration*,
	*duration_ms*, then the time from *EdgeStartTimestamp* to
	*EdgeEndTimestamp*.

A response's header, such as X-Cost
	*sent_http_x_cost*, *upstream_http_x_cost*, *downstream_X-Cost*,
	*origin_X-Cost*, or its name under *resp_headers*, *response_headers* or
	*ResponseHeaders*.

## Variables of --log-format

A format must describe the whole line, and needs a time and a client. It may
have 16,384 bytes and 255 fields. If nginx's directive has *escape=json* or
*escape=none*, include it.

A value without quotes ends at the text that follows it in the format. A request
line, path, user name, user agent, Cookie or Authorization may also contain that
text, up to 64 times in a line.

These variables of nginx and Apache are read, and others are skipped. If a
variable of your own holds one of these values, write it with the name from this
list.

Time
	*$msec*, *$time_iso8601*, *$time_local*; *%t*, *%{sec}t*, *%{msec}t*,
	*%{usec}t*, or *%{FORMAT}t* with a 24-hour clock. *%{msec_frac}t* and
	*%{usec_frac}t* add the fraction.

Client
	*$remote_addr*, *$proxy_protocol_addr*, *$realip_remote_addr*; *%a*, *%h*,
	*%{c}a*; then the forwarded address.

Request line
	*$request*; *%r*.

Method
	*$request_method*; *%m*.

Target
	*$request_uri*, or *$uri* with *$args* or *$arg_NAME*; *%U* with *%q*.

Header
	*$http_NAME*, *$host*, *$content_type*, *$proxy_add_x_forwarded_for*;
	*%{NAME}i*, *%V*.

Cookie
	*$cookie_NAME*; *%{NAME}C*.

Virtual host
	*$server_name*; *%v*.

Status
	*$status*; *%>s*, *%s*.

Response time
	*$request_time*; *%D*, *%{us}T*, *%{ms}T*, *%T*.

Response header
	*$sent_http_NAME*, *$upstream_http_NAME*; *%{NAME}o*.

# REPLAY RULES

## The report

The text report lists the 10 most denied clients, the HTML report 25, and JSON
10,000. An admission counts for each route that applied a limit, and a denial
only for the route that denied. The row *client-ban* counts the requests that an
address's ban denied, which reach no policy and no route.

A required limit keeps the algorithm and the period, and counts only what is
charged. It ignores the rounding of a *first-request* window's end, and of
fractional costs under a large limit, and it can exceed the algorithm's maximum.
If charges depend on the response, one above 1,000 may be 0.1% more than the
smallest.

If a bucket's *burst* or *queue* equals the limit's count, as it does by
default, the report changes both together. Otherwise it stays fixed. The report
also gives the smallest whole *burst* or *queue* that is enough at the current
limit.

## Timing

Calendar windows and bans run on the log's times, and no ban is evicted.

If a route depends on the response, or a policy limits the requests in flight,
each request is checked when it began and settled when it ended, even if its
headers were sent much earlier. Without a response time, it is settled at once
and skips the in-flight limits. A request of less than a second in a log with
whole-second timestamps is also settled at once. A permit is held for at most
*hold*.

The logged time is the request's start in Apache's *%t*, HAProxy, Envoy,
Traefik, Cloudflare and the Classic Load Balancer. It is the end in nginx,
Apache's *%{end:...}t*, Caddy, AWS ALB, W3C and any other JSON.

A request that was logged with status 429 is decided again. It gets no later
charge and no refund, because the application never answered it, unless a route
lists 429 by its number.

## Values that the log lacks

A note on standard error names whatever a route or a policy needs and the log
lacks, and the field that gave the client if that was not the usual one.

Peer address
	The last address in X-Forwarded-For, X-Real-IP, CF-Connecting-IP or
	True-Client-IP is the peer.

Method or path
	Routes that name a method are skipped, and a missing path is */*.

Host
	The virtual host's name is used, also for its aliases. Without that, no
	*host* condition matches.

User agent
	It is read as *-*.

Header, cookie or query parameter
	Requests are keyed by address, and a route whose *when* reads it is skipped.

Body
	Requests are keyed by address, unless the query has the field. None is
	refused for its body.

Status, response time or cost header
	There is no later charge and no refund. A missing cost header costs 1.

Origin or Access-Control-Request-Method
	Preflights are charged in spite of *cors*.

## Memory

A replay uses about 37 bytes per request, plus 20 bytes for each additional
policy that checks it. Each client with a short key uses about 110 bytes,
besides the policies' tables, which are enlarged as needed. If a route depends
on the response, each check takes up to 40 bytes more, and finding the required
limits can take several times as long as the rest.

# JSON OUTPUT

Durations are in seconds, and points in time are Unix seconds. The manual
describes the fields of *stats*.

## Objects

Decision
	*policy*, *key*, *allowed*, *reason*, *limit*, *remaining*, *retry_after*,
	*reset_after* and *delay*. Where they apply, also *debt*, *refunded* and
	*next_reset*.

Record
	*type* (*override*, *credit*, *ban* or *allow*), *policy* (null for a
	network), *key*, *digest* (whether the key is one), *cluster*, and
	*expires_after* or null. An override has *limit* as text and a bucket's
	*burst*, or a *weight* and a null *limit*. A credit has *amount*. A ban has
	*reason*, *automatic* and *step*, and an allowed network has *reason*.

Denial
	*policy* (null for a banned address), *key*, *digest*, *reason*, *count*,
	*first* and *last*.

## Commands

*validate*
	*warnings*, *snapshot* and *policies*, each with its *scope*. A cluster
	policy also has *lease* (*auto*, *off*, or *fixed* with a *lease_size*),
	*overdraft*, *on_unreachable*, and *sharing*, a sentence that summarises
	them. A calendar policy has *calendar*, *timezone* and *next_reset*, and one
	that bans has *ban* and *ban_scope*.

*apply*
	*dry_run*, *warnings* and *changes*. Each change has an *action* (*added*,
	*changed* or *removed*), a *summary*, and *usage*, which says what happens
	to each key's usage or is null. *policy*, *route* or an extra *descriptor*
	names what changed. The first two are null for a change to the region's
	settings.

*check*, *peek*, *charge*, *refund*
	A decision.

*override*, *grant*, *ban*, *allow*
	The number *set*, and the *record* unless *--from* is given.

*unban*, and any command with *--clear*
	The number *removed*.

*overrides*
	The records in *overrides* and *credits*.

*bans*
	The records in *bans* and *allowed*.

*denials*
	The list *denials*, or one denial on each line with *--follow*.

*show*
	*key*, *digest*, an address's *bans*, *allowed* and *denials*, and
	*policies*. Each policy has the fields of a decision, *used*, *denials*, and
	*override*, *credit* and *ban* as a record or null. A digest finds only the
	last four.

*explain*
	*allowed*, *reason* (*invalid* for status 400), *policy*, *retry_after*,
	*client*, *route*, the records of the client's *networks*, and *limits*.
	Each limit is a decision with *route*, *cost* (null if the response sets
	it), *charged_later* and *digest*.

*save*
	The path, in *saved*.

*verify*
	*ok* and *faults*, each with *policy*, *kind*, *summary* and *count*. The
	policy is null if the kind is *region*.

*sync*
	Its log, on standard output, with a *time* and a *message* on each line.

## Fields of replay

With *--decisions*, each line is a decision. For a log, it also has *time* and
*route*, and *policy* is null if none applies. The report of events has only
*requests*, *allowed*, *denied* and *skipped*.

*requests*, *allowed*, *denied*, *delayed*
	The totals. *allowed* includes *delayed*.

*skipped*, *unrouted*
	Invalid lines, and requests that matched no route.

*first*, *last*
	The times of the first and last request.

*routes.NAME*
	The four totals for one route.

*policies.NAME*
	The four totals for one policy, its *algorithm*, *limit*, *period* and
	*dry_run*, the number of *clients*, and the number affected, *clients_hit*.
	Where they apply, also *calendar* and *bans_started*.

*policies.NAME.to_spare_99*, *to_spare_100*
	The recommended *limit*, and for a bucket the recommended *burst* or
	*queue*. Either setting alone is enough. A setting is null if no value of it
	is enough.

*policies.NAME.to_spare_99_denies*, *to_spare_100_denies*
	For each of those settings, the requests *denied* and the *clients_hit*, and
	the same as a *request_share* and a *client_share* from 0 to 1. It is null
	if there is no such setting, or the algorithm does not take it.

*client_bans*
	With *ban_scope = client*, the requests *denied* by an address's ban, and
	those addresses, *clients_hit*.

*most_denied*
	The affected clients, most denied first. Each has *policy*, *key*,
	*requests*, *denied*, and its required limit, *needs*.

*notes*
	The notes that were printed on standard error.

## Fields of suggest

*policy_file*
	The file's text.

*requests*, *clients*, *denied*, *clients_hit*, *request_share*, *client_share*
	The totals, and what the whole file would deny.

*policies.NAME*
	The same six for one policy, and its *algorithm*, *limit*, *period* and
	*keys*.

*routes.NAME*
	Its *match*, *policy* and *refund_on*.

*skipped*, *first*, *last*, *notes*
	As in a replay.

# EXIT STATUS

*0*
	Success, or the request was admitted.

*1*
	The request was denied.

*2*
	An error, reported as one line on standard error, or *verify* found a fault,
	or *validate --strict* a warning.

If a cluster policy has no syncer or cannot reach Redis, *on_unreachable*
decides between 0 and 1, and *reset* exits with 2. Standard error says which of
the two is missing.

# ENVIRONMENT

*RATEMAP_CONFIG*
	The policy file, if *-c* is not given.

*TZ*
	The time zone of *show* and *denials*.

*TERM*, *LC_CTYPE*
	The terminal type and character set that *top* uses.

If the policy file names an environment variable for the Redis password, the
syncer reads that too.

# FILES

*/dev/shm/ratemap.*_NAME_
	The region of a policy file that has *region =* _NAME_. It exists until
	*ratemap destroy* or a reboot.

# EXAMPLES

These examples use the first policy file in *ratemap.ini*(5), saved as
_limits.ini_. Validate it, and see which clients it would have denied:

```
ratemap validate -c limits.ini
ratemap replay -c limits.ini access.log --html report.html
```

Preview the changes to the live region, then apply them:

```
export RATEMAP_CONFIG=limits.ini
ratemap apply --dry-run
ratemap apply
```

Throttle calls to a third-party API, across any number of scripts:

```
ratemap check --wait api partner && fetch_page
```

Count only failed logins. Charge first and refund on success, so that parallel
attempts cannot bypass the limit:

```
ratemap check login -- "$user" && try_login "$user" &&
    ratemap refund login -- "$user"
```

Unblock a client, and print the counters:

```
ratemap reset login 2001:db8:1:2::7
ratemap stats
```

Ban a network for a day, and see what one of its requests gets:

```
ratemap ban 203.0.113.0/24 --for 1d --reason scanner
ratemap explain GET / --from 203.0.113.7 || ratemap bans
```

# SEE ALSO

*ratemap*(3), *ratemap.ini*(5)

The manual has how-to guides, and documents a decision's JSON and the metrics.
On Debian it is installed in _/usr/share/doc/ratemap/_.
