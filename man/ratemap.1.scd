ratemap(1) "ratemap"

# NAME

ratemap - check, change and watch rate limits that processes share

# SYNOPSIS

*ratemap* _COMMAND_ [*-c* _FILE_] [_ARGUMENT_...]++
*ratemap* [_COMMAND_] *--help*++
*ratemap --version*

# DESCRIPTION

A policy file, *ratemap.ini*(5), lists rate limits, or _policies_, and names a
_region_: the shared memory that holds what each _key_ has used. *ratemap* works
on that region, beside the servers and other programs that have it open.

*apply*, *check*, *charge*, *serve* and *sync* make the region if it is missing.
Only *apply*, *serve*, and *sync* on SIGHUP change its policies. The rest use
the live ones, and all but *verify* say on standard error if the file differs.

A key is any text of 1 to 4,096 bytes. Put *--* before one that starts with *-*.

# OPTIONS

These go with any command. Options may stand before or after its name.

*-c*, *--config* _FILE_
	The policy file. The default is *$RATEMAP_CONFIG*.

*--json*
	Print JSON, with times in seconds.

*-h*, *--help*
	List the commands, or describe one.

*--version*
	Print the version.

# COMMANDS

## Policies

*validate*
	Check the file. Print each policy in plain words with the memory that it
	needs, and each route. No region is opened or made.

*apply* [*--dry-run*]
	Add, change and remove policies and routes until the region matches the
	file, and print what changed. Its users go on checking meanwhile, and what
	each key has used carries over. A bad file, or too little memory, changes
	nothing.

	*--dry-run*
		Print the changes and look for the memory, but change nothing.

*replay* [_LOG_...] [*--policy* _P_] [*--html* _FILE_] [*--decisions*]
	Send access logs through the routes, in order of time. Report what would be
	denied, who would be hit, and the smallest limits that would spare 99% and
	100% of clients. No live region and no Redis is touched.

	A _LOG_ is in the Common, Combined or JSON-lines format, and may be gzipped.
	With none, or *-*, standard input is read. Lines that cannot be read are
	skipped and counted. A file may instead hold events, which run in the order
	given, with _SECONDS_ in Unix time:

		_SECONDS_ _POLICY_[,_POLICY_...] _KEY_ [_COST_]

	*--policy* _P_[,_P_...]
		Limit each address by _P_, in place of the routes; or send every event
		through _P_.

	*--html* _FILE_
		Also write the report as one page with charts. _FILE_ is replaced only
		if it is empty or a page.

	*--decisions*
		Print each decision as a line of JSON, in place of the report.

## Keys

In these, *--cost* _C_ is a number from 0 up, and 1 by default. It counts in
thousandths, rounded up.

*check* _POLICY_[,_POLICY_...] _KEY_ [*--cost* _C_] [*--wait*]
	Admit and charge one request, or deny it and charge nothing. With several
	policies, all are charged or none. A leaky bucket's delay is waited out.

	*--wait*
		If denied, sleep until admitted, unless the cost can never fit. Those
		who wait are admitted in no particular order.

*peek* _POLICY_ _KEY_ [*--cost* _C_]
	Say what the key has left, and exit as *check* would. Charge nothing.

*charge* _POLICY_ _KEY_ [*--cost* _C_]
	Charge the key whatever it has left, even into debt. That is denied only if
	the table has no room for the key and *when_full* is *deny*.

*refund* _POLICY_ _KEY_ [*--cost* _C_]
	Take back up to _C_ of the key's newest charges that still count.

*reset* _POLICY_ _KEY_
	Forget all that the key has used under the policy.

## Watching

*stats* [*--prometheus*]
	Print each policy's and route's counters, the live keys, and how long a
	check takes. For cluster policies, add the leases and how Redis is doing.

	*--prometheus*
		Print Prometheus's text format. Not with *--json*.

*top* [*--interval* _SECONDS_]
	Show each policy's rates, how full its table is, and the keys that are
	denied most, until *q* is pressed. Without a terminal, or with *--json*,
	measure for one interval and print once.

	*--interval* _SECONDS_
		The time between two readings. The default is 1.

## Services

Both stay in the foreground. On SIGHUP they apply the file again. On SIGTERM or
SIGINT they give back unused leases, and exit with 0.

*serve* [*--listen* _ADDR_:_PORT_] [*--workers* _N_] [*--idle-timeout* _SECONDS_]
	Answer checks over HTTP, from worker processes that are replaced if they
	die. There is no TLS or authentication, and whoever can connect can spend
	any key's quota.

	*/check/*_POLICY_[,_POLICY_...]*?key=*_KEY_*&cost=*_C_
		200 or 429. The key defaults to the client's address.

	*/auth*
		A proxy's forward-auth call, decided by the routes.

	*/metrics*, */healthz*
		The counters for Prometheus, and whether the region is usable.

	*--listen* _ADDR_:_PORT_
		The default is 127.0.0.1:8080. Port 0 picks a free one.

	*--workers* _N_
		The default is one for each CPU.

	*--idle-timeout* _SECONDS_
		Close a connection that is silent for so long. The default is 30.

*sync*
	Make this host's calls to Redis. A policy with *scope = cluster* needs one
	such syncer on each host, and *serve* has its own. Any number may run: one
	works, and another takes over if it is killed or stopped.

## The region

*verify*
	Read the whole region while its users go on checking, and list any damage
	and duplicate keys. Change nothing.

*destroy*
	Remove the region, with all its counts. Its users get an error until they
	open it again. A file that is not a region is left alone.

# EXIT STATUS

*0*
	Done, or admitted.

*1*
	Denied.

*2*
	An error, which is one line on standard error; or *verify* found a fault.

Where a cluster policy has no syncer or no Redis, *on_unreachable* decides
between 0 and 1, and *reset* exits with 2.

# ENVIRONMENT

*RATEMAP_CONFIG*
	The policy file, unless *-c* names one.

*TERM*, *LC_CTYPE*
	What *top* can draw with.

A syncer also reads any variable that the policy file names for a password.

# FILES

*/dev/shm/ratemap.*_NAME_
	The region of a policy file with *region =* _NAME_. It lasts until *ratemap
	destroy* or a reboot.

# EXAMPLES

These use the first example of *ratemap.ini*(5), saved as _limits.ini_. See what
it means, and whom it would have denied:

```
ratemap validate -c limits.ini
ratemap replay -c limits.ini access.log --html report.html
```

Put it in force, or an edit of it:

```
export RATEMAP_CONFIG=limits.ini
ratemap apply --dry-run
ratemap apply
```

Keep to somebody else's limit, from any number of scripts:

```
ratemap check --wait api partner && fetch_page
```

Count only failed logins. The charge comes first, so that parallel guesses
cannot slip through:

```
ratemap check login -- "$user" && try_login "$user" &&
    ratemap refund login -- "$user"
```

Let a client back in, and look at the counters:

```
ratemap reset login 2001:db8:1:2::/64
ratemap stats
```

# SEE ALSO

*ratemap*(3), *ratemap.ini*(5)

The manual, which Debian installs in _/usr/share/doc/ratemap/_, has the guides,
the JSON fields and the metrics.
