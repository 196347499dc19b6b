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
create the region if it does not exist. Only *apply*, *serve*, and *sync* on SIGHUP change the policies of an
existing region. The other commands use the live policies. Except for *verify*,
they print a note on standard error if the file differs from them.

A key is any string of 1 to 4,096 bytes. Put *--* before a key that starts with
*-*.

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

	The status, host, user agent, response time and cost headers come from the
	log. An in-flight limit holds a permit for the response time. A note on
	standard error names whatever a route or a policy needs and the log lacks.

	Each _LOG_ is a Common, Combined, JSON-lines, HAProxy, AWS ALB, W3C, Envoy or
	Cloudflare log. It may be gzipped, and Docker or syslog may have wrapped its
	lines. A log in any other format is refused unless *--log-format* is given.
	If _LOG_ is *-* or absent, standard input is read. Invalid lines are skipped
	and counted. A file may contain events instead of a log. Events run in input
	order and have this form, where _SECONDS_ is Unix time:

		_SECONDS_ _POLICY_[,_POLICY_...] _KEY_ [_COST_]

	*--log-format* _FORMAT_
		The nginx *log_format* or Apache *LogFormat* that wrote the logs: the
		whole directive, or only its string. _FORMAT_ may also be *combined*,
		*haproxy*, *alb* or *envoy*, to read only the lines of that format.

	*--policy* _P_[,_P_...]
		Use policy _P_ instead of the routes, with the client address as the
		key. For events, use _P_ instead of each event's policy.

	*--html* _FILE_
		Also write an HTML report with charts. An existing _FILE_ is
		overwritten only if it is empty or HTML.

	*--decisions*
		Print each decision as a line of JSON instead of the report.

*suggest* [_LOG_...] [*--log-format* _FORMAT_]
	Print a commented starter policy file for the traffic in access logs, which
	are read as by *replay*. It has routes for the login-like paths, the folders
	of static files and the busiest paths. Its limits leave 99.9% of clients
	unaffected, except that a login's limit stays strict. Each states the shares
	of requests and of clients that it would deny, has *keys* sized from the
	log, and has *dry_run = true*. A note says if the log is short, or seems to
	come from a proxy.

## Keys

The cost _C_ is a non-negative number, and is 1 by default. It is rounded up to
thousandths.

Routes count an IPv6 client under its network or its IPv4 address. Given an IPv6
address that has no usage of its own, *peek* and *refund* use that key, and
*reset* always clears both. *check* and *charge* use the text as it is written.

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
	Clear the key's usage under the policy, and end its ban there.

## Overrides, credits and bans

Each of these is a _record_. An IP address stands for the key that routes count
it under, such as its /64. A _DURATION_ is like 90s, 15m or 7d. Without *--for*,
an override, a ban or an allowed network lasts until it is removed. A command
that has no effect says so on standard error, and exits with 0.

*--from* reads one entry from each line of _FILE_, or of standard input if
_FILE_ is *-*. A comment starts with *#*. Either all the entries are set or none
is.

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

## Maintenance

*save* [_SNAPSHOT_]
	Write usage, records and the denial log to _SNAPSHOT_, or to the policy
	file's *snapshot*. The file is replaced atomically, and checks continue.

*verify*
	Scan the whole region, and list any corruption and duplicate keys. Does not
	change the region or interrupt checks.

*destroy*
	Remove the region and all its state. Processes that have it open get errors
	until they reopen it. A file that is not a ratemap region is never removed.

# EXIT STATUS

*0*
	Success, or the request was admitted.

*1*
	The request was denied.

*2*
	An error, reported as one line on standard error, or *verify* found a fault,
	or *validate --strict* a warning.

If a cluster policy has no syncer or cannot reach Redis, *on_unreachable*
decides between 0 and 1, and *reset* exits with 2.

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

The manual has how-to guides and documents the JSON fields and the metrics. On
Debian it is installed in _/usr/share/doc/ratemap/_.
