ratemap.ini(5) "ratemap"

# NAME

ratemap.ini - the policy file of ratemap

# DESCRIPTION

A policy file lists rate limits, or _policies_, and names the _region_ of shared
memory that holds what each _key_ has used. It may have any name and place: give
its path to *ratemap*(1), to *ratemap_open*(3) or to a server's module.

*ratemap validate* says what a file means and how much memory it needs. *ratemap
apply* puts an edit in force, and keeps the counts.

# SYNTAX

A section starts with its title in brackets, and has lines of _KEY_ *=* _VALUE_.
Sections may come in any order, and at least one must be a policy.

*;* and *#* start a comment at the start of a line or after a space. A value may
be in quotes. *true* and *false* may also be *yes*, *no*, *on* and *off*. A
_DURATION_ is a number and a unit, as in *30s* or *5 minutes*. The units are
*ms*, *s*, *m*, *h*, *d* and their English names.

Indentation, line endings and the letter case of keys, units and keywords make
no difference; the case of names and paths does. A file is UTF-8, with or
without a byte-order mark, or UTF-16 with one.

An unknown or repeated key or section, a key that the algorithm does not use,
and a bad value are all errors. Nothing of the file then takes effect.

# SECTIONS

## [ratemap]

*region* = _NAME_ | _PATH_ | *private*
	A name, for the file _/dev/shm/ratemap.NAME_; an absolute path; or a region
	with no name, which only forked children share. Required, except by *ratemap
	validate*, *ratemap replay* and *ratemap_open_text*(3).

*mode* = _OCTAL_
	The permissions of the region's file. Whoever can write it can change its
	counts, and crash its users. Default: *0600*.

*owner* = _USER_++
*group* = _GROUP_
	The file's, as a name or a number. A region is refused unless it belongs to
	the caller, to root or to *owner*. Default: those of its maker.

*record_keys* = *true* | *false*
	The default for the file's policies. Default: *true*.

*clock* = *auto* | *system*
	Tell time by the CPU's counter where it can be trusted, or always by the
	kernel's clock. Default: *auto*.

## [policy NAME]

*limit* = _N_/_PERIOD_
	As in *10/15m*, *0.5/s*, *200/day*, *100r/m* or *10 per 15 minutes*. Only a
	bucket's _N_ may have a fraction, and *0/s* denies everything. For
	*concurrency*, a plain _N_. Required.

*algorithm* = _ALGORITHM_
	One of these. Default: *token-bucket*.

	*token-bucket*
		A key starts with *burst* tokens, which refill steadily at the limit.

	*leaky-bucket*
		Past *burst*, up to *queue* more is admitted with a delay that spaces it
		out to the limit.

	*fixed-window*
		_N_ in each period, counted afresh when the next begins.

	*sliding-log*
		_N_ in any period, exactly.

	*sliding-counter*
		_N_ in any period, as estimated from this window and the last.

	*concurrency*
		_N_ permits held at once.

*burst* = _NUMBER_
	Buckets: how much passes at once; above 0. Default: _N_ but at least 1 for a
	token bucket, and 1 for a leaky one.

*queue* = _NUMBER_
	Leaky bucket: how much more may wait its turn. Default: _N_, at least 1.

*align* = *clock* | *first-request*
	Fixed window: start at multiples of the period since 1970, UTC, or at a
	key's first request. Default: *clock*.

*hold* = _DURATION_
	Concurrency: when a permit that is not released lapses. Default: *60s*.

*keys* = _COUNT_
	How many live keys to reserve room for: *5000*, *100k*, *10M*. Each takes 32
	bytes; a sliding log adds 16 × _N_, and *concurrency* 32 × (_N_ + 1).
	Default: *100k*, but 10k for those two.

*when_full* = *evict* | *allow* | *deny*
	What a new key gets if it finds no free slot, normally well past *keys*. It
	displaces the candidate that has used least; or is admitted, uncounted; or
	is denied until a candidate expires. Where one request exhausts a key, a
	flood could evict any: use *deny*. Default: *evict*.

*dry_run* = *true* | *false*
	Count what would be denied, and admit it. Default: *false*.

*record_keys* = *true* | *false*
	Keep the names of the most denied keys, for *ratemap top*. Default: as under
	*[ratemap]*.

*scope* = *host* | *cluster*
	A cluster policy is one limit over many hosts. It needs *[redis]*, and a
	syncer such as *ratemap sync* on each. Not for *concurrency*. The next three
	keys are for such a policy. Default: *host*.

*lease* = *auto* | *off* | _NUMBER_
	How many tokens a host takes from Redis ahead of need: by demand, none, or
	at most so many. With *off*, every check is a call to Redis, and exact; a
	leaky bucket and a sliding log must say *off*. Default: *auto*.

*overdraft* = _NUMBER_
	How much a host with no tokens at hand may admit for a key on credit. Not
	with *lease = off*. Default: *0*.

*on_unreachable* = *local* | *allow* | *deny*
	Without Redis or a syncer, each host enforces the limit ÷ *hosts*, admits
	everything, or denies everything. Default: *local*.

## [route NAME]

Routes say which policies an HTTP request is charged to, and under which keys.
The first that matches decides, all or nothing over its policies. A request that
matches none is not limited.

*match* = [_METHOD_...] _PATH_
	A final *\** matches any rest: */api/\** covers */api* and */api/a/b*, but not
	*/apiary*. A request's path is first decoded, and loses its query, its dot
	segments and its doubled and trailing slashes. *GET* covers *HEAD*.
	Required.

*when* = *header:*_NAME_ _VALUE_
	Match only if a trusted proxy sent that. The proxy must set or remove the
	header on every request. Default: no condition.

*apply* = _POLICY_ [*by* _KEY_], ... | *none*
	Required. A _KEY_ is one of these, or several joined by *+*:

	*ip*
		The client's address. This is the default.

	*header:*_NAME_, *cookie:*_NAME_, *query:*_NAME_
		That value. A request that lacks it is keyed by its address.

	*path*
		The path, as it was matched.

	*all*
		One key for everybody.

*cost* = _NUMBER_
	What each policy is charged. Default: *1*.

*exempt* = _NETWORK_, ...
	Clients that the route admits without a charge, written as *trusted_proxies*
	is. Default: none.

## [http]

*headers* = *all* | *x-ratelimit* | *ietf* | *none*
	Which headers an answer gets: X-RateLimit-Limit, -Remaining and -Reset, or
	the IETF's RateLimit and RateLimit-Policy. Either set has Retry-After.
	Default: *all*.

*trusted_proxies* = _NETWORK_, ...
	Addresses, networks such as *10.0.0.0/8*, and *unix* for whatever connects
	by a Unix socket. Behind these, the client is the rightmost hop of
	X-Forwarded-For that is not among them. Default: none.

*ipv6_prefix* = _BITS_
	How much of an IPv6 address makes one client, 1 to 128. Default: *64*.

## [redis]

Where cluster policies keep their counts: Redis 6 or later, or Valkey. Only a
host's syncer connects. Paths are absolute, and a key that the URL's scheme does
not use is an error.

*url* = _URL_
	Required, in one of these forms:

		*redis://*_HOST_[:_PORT_][/_DB_]++
*unix:///*_PATH_[*?db=*_DB_]++
*redis+sentinel://*_HOST_[:_PORT_],.../_NAME_[/_DB_]++
*redis+cluster://*_HOST_[:_PORT_],...

	For TLS, write *rediss* in place of *redis*. The port is 6379, or 26379 for
	a sentinel. A list has up to 9 hosts, and an IPv6 address goes in brackets.
	\[_USER_]:_PASSWORD_@ may stand before the first host, percent-encoded.

*prefix* = _TEXT_
	Starts every key in Redis; up to 63 of *A-Z a-z 0-9 . \_ - : /*. Default:
	*ratemap*.

*timeout* = _DURATION_
	How long a call may go unanswered, and so a check may wait; from *1ms* to
	*10s*. Default: *50ms*.

*hosts* = _COUNT_
	How many hosts share the quotas. Default: *1*.

*user* = _NAME_
	An ACL user, who must have a password. Default: Redis's default user.

*password* = _TEXT_++
*password_file* = _PATH_++
*password_env* = _VARIABLE_
	At most one of these. The syncer reads a file or a variable each time that
	it connects, so workers need no right to it. Default: none.

*sentinel_password* = _TEXT_++
*sentinel_password_file* = _PATH_++
*sentinel_password_env* = _VARIABLE_
	The same for the sentinels. Default: none.

*ca_file* = _PATH_
	The authorities to trust, in PEM. The server's chain and name are always
	verified. Default: the system's.

*cert_file* = _PATH_
	A client certificate, and its chain. Default: none.

*key_file* = _PATH_
	Its key, unencrypted. Default: the one in *cert_file*.

*tls_name* = _NAME_
	The name that every server's certificate must have. Default: the host that
	is connected to.

# LIMITS

- The file has at most 1 MiB.
- There are at most 1,024 policies, and 256 in one check.
- There are at most 1,024 routes, each with 16 policies, 8 parts to a key and
  1,024 bytes of path.
- The name of a policy, route or region has up to 63 bytes of
  *A-Z a-z 0-9 . \_ -*.
- A key has up to 4,096 bytes of any value, and is never empty.
- *keys* is at most 1,000,000,000.
- A period, or *hold*, is at most 366 days and at least 1 ms.
- A bucket's _N_, *burst* and *queue* are at most 10^12, and 10^10 a second. _N_
  has up to 6 decimal places, and the others 3.
- _N_ is at most 10^12 for a clock-aligned fixed window; 16,000,000 for a
  *first-request* window or a sliding counter; and 16,000 for a sliding log or
  *concurrency*.
- *lease* and *overdraft* are at most 10^9.
- A cluster policy's _N_ has up to 3 decimal places, and its period is in whole
  microseconds.

# EXAMPLES

A site behind a proxy, with ten logins in a quarter of an hour for each address,
and a quota for each API key:

```
[ratemap]
region = shop

[http]
trusted_proxies = 10.0.0.0/8, ::1

[policy login]
algorithm = sliding-log
limit     = 10/15m

[policy api]
limit = 2/s
burst = 120
keys  = 1M

[route login]
match = POST /auth/login
apply = login by ip

[route api]
match  = /api/*
apply  = api by header:X-Api-Key
exempt = 192.0.2.0/24
```

One quota for each tenant, over four hosts:

```
[ratemap]
region = tenants

[redis]
url           = rediss://redis.example.com:6380/0
password_file = /etc/ratemap/redis-password
hosts         = 4

[policy tenant]
limit     = 10000/s
scope     = cluster
overdraft = 5
```

# SEE ALSO

*ratemap*(1), *ratemap*(3)

The manual, which Debian installs in _/usr/share/doc/ratemap/_, says how to
choose an algorithm, size a region and run a cluster.
