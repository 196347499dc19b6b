ratemap.ini(5) "ratemap"

# NAME

ratemap.ini - policy file for the ratemap rate limiter

# DESCRIPTION

A policy file defines rate limits, called _policies_, and names the shared
memory _region_ that stores the usage of each _key_. The file can have any name
and location. Pass its path to *ratemap*(1), *ratemap_open*(3) or a server
module.

*ratemap validate* checks a file and prints its memory use. *ratemap apply*
applies an edited file and keeps the counts.

# SYNTAX

A section starts with its name in brackets and contains lines of the form
_SETTING_ *=* _VALUE_. Sections may be in any order. At least one must be a
policy.

*;* or *#* starts a comment at the start of a line or after a space. Single or
double quotes around a value protect these characters. Booleans are *true*,
*false*, *yes*, *no*, *on* or *off*.

A _DURATION_ is a number and a unit, such as *30s* or *5 minutes*. The units are
*ms*, *s*, *m*, *h*, *d* or their English names.

Settings, units and keywords are case-insensitive. Names and paths are
case-sensitive. Indentation and line ending style are ignored. The encoding is
UTF-8, with or without a byte-order mark, or UTF-16 with one.

An unknown or repeated setting or section, a setting that the algorithm does not
use, or an invalid value is an error. The whole file is then rejected.

# WARNINGS

A file with a likely mistake loads, but gives a warning. *ratemap validate* and
*ratemap apply* print up to 50 warnings, and a server logs them when it opens
the file. *ratemap validate --strict* exits with 2 if there is one. They are:

- A limit such as *500/1M*, where M means minutes, or *10.000/day*, where the
  point is a decimal point.
- A second limit, setting or range, or the end of a password, that is lost in a
  comment, as in *limit = 500/day ; 20/hour*.
- In *exempt* or *trusted_proxies*, a prefix of /3 or shorter, an address with
  bits beyond its prefix, or a range without a prefix, such as 10.0.0.0.
- An *ipv6_prefix* below 32, which gives the clients of several providers one
  key.
- A *[redis]* section without any *scope = cluster*.
- A window of a week or more without *snapshot*, which a reboot would lose.
- A fair share whose burst leaves too small a reserve, as with *limit = 4/s*.
- A step of *ban* that is shorter than an earlier one.
- A *snapshot* or *reconfigure = apply* with *region = private*.
- A route whose requests are all taken by earlier routes, that has an unknown
  method, or whose path looks like a regular expression or another kind of
  placeholder.

# SECTIONS

## [ratemap]

*region* = _NAME_ | _PATH_ | *private*
	A name, for the file _/dev/shm/ratemap.NAME_; an absolute path; or an
	anonymous region shared only with forked children. Required, except by
	*ratemap validate*, *ratemap replay* and *ratemap_open_text*(3).

*mode* = _OCTAL_
	Permissions of the region's file. Anyone with write access can change its
	counts and crash the processes that use it. Default: *0600*.

*owner* = _USER_++
*group* = _GROUP_
	Owner and group of the region's file, as names or numeric IDs. A region is
	rejected unless it belongs to the caller, root or *owner*. Default: those of
	the creating process.

*record_keys* = *true* | *false*
	The default for this file's policies. Default: *true*.

*clock* = *auto* | *system*
	*auto* uses the CPU's time stamp counter when it is reliable. *system* always
	uses the kernel clock. Default: *auto*.

*reconfigure* = *open* | *apply*
	With *open*, a program that opens the file applies its additions and changes
	to the live region. With *apply*, only *ratemap apply*, *ratemap_apply*(3) and
	SIGHUP to *ratemap serve* or *ratemap sync* change it. An open still creates a
	missing region, and warns if its file differs. The region remembers *apply*
	until a file without it is applied. It has no effect on a private region.
	Default: *open*.

*snapshot* = _PATH_
	The file that *ratemap save* writes, as an absolute path. Whoever creates the
	region loads it first, so usage, overrides, credits and bans survive a reboot.
	Default: none.

*max_records* = _COUNT_
	Room for overrides, credits, an operator's bans and allowed networks. Each
	takes about 250 bytes. A record that does not fit is an error. Default: *10k*.

*max_auto_bans* = _COUNT_
	Room for the bans that policies start. When it is full, a ban that ends soon
	is evicted. Default: *10k*.

*denial_log* = _COUNT_ | *off*
	Entries in the log that *ratemap denials* reads. Each takes 128 bytes.
	Default: *4096*.

*max_owned_permits* = _COUNT_ | *off*
	Room to record which process holds each permit, so that a killed worker's
	permits are free within a second. Each takes 64 bytes. Default: *4096*.

*dynamic_keys* = _COUNT_
	The *keys* of each dynamic policy: one that a program defines on first use,
	such as "10/minute", or a table of counters for another limiter. A long
	sliding log gets fewer. *apply* keeps such policies. Default: the region's
	last value, or else the algorithm's default.

*max_dynamic_policies* = _COUNT_
	How many dynamic policies the region may have. Those without keys or records
	make room for new ones. Default: *64*.

## [policy NAME]

*limit* = _N_/_PERIOD_
	For example *10/15m*, *0.5/s*, *200/day*, *100r/m* or *10 per 15 minutes*.
	Only buckets accept a fractional _N_. *0/s* denies everything. For
	*concurrency*, or a fair share in flight, give just _N_. A policy has one
	limit. Required.

	A limit per *week*, *month* or *year* is a fixed window that follows the
	calendar. A week starts on Monday. Other algorithms take *week* as 7 days, and
	refuse the other two.

*algorithm* = _ALGORITHM_
	One of the following. Default: *token-bucket*, or *fixed-window* for a limit
	that follows the calendar.

	*token-bucket*
		Each key starts with *burst* tokens, which refill at the rate of *limit*.

	*leaky-bucket*
		Admits *burst* requests immediately, and throttles up to *queue* more by
		delaying them to the rate of *limit*.

	*fixed-window*
		Admits _N_ per period. The count resets when the next period starts.

	*sliding-log*
		Admits at most _N_ in any interval of one period.

	*sliding-counter*
		Approximates a sliding log from the current and previous window.

	*concurrency*
		Allows _N_ permits to be held at once.

	*fair-share*
		Limits all keys together to a rate, or to _N_ permits in flight. Under
		overload, light keys get all that they ask for, and the others get equal
		shares. A denial has the reason *overloaded*. It takes no *ban*.

*burst* = _NUMBER_
	For buckets and a fair share of a rate, the amount admitted at once. Must be
	above 0. Default: _N_ (at least 1), but 1 for a leaky bucket.

*queue* = _NUMBER_
	For a leaky bucket, the additional amount admitted with a delay. Default:
	_N_, at least 1.

*align* = *clock* | *first-request*
	Whether a fixed window starts at multiples of the period since 1970 (UTC) or
	at a key's first request. Default: *clock*.

*timezone* = _NAME_
	The IANA time zone of a fixed window of a day, week, month or year, such as
	*Europe/Berlin*. It is read from the system's tzdata. Default: *UTC*.

*hold* = _DURATION_
	For an in-flight limit, the timeout after which an unreleased permit expires.
	Default: *60s*.

*reserve* = _NUMBER_
	For *fair-share*, what one key alone leaves free: fewer than _N_ permits, or
	up to half of a rate's *burst*. Default: a quarter, and at least 1.

*max_wait* = _DURATION_
	For an in-flight limit, how long a request may wait for a permit. It cannot be
	used with *ban*. Default: no wait.

*max_waiters* = _COUNT_
	How many requests may wait. One key gets at most half of that. Default: 256,
	with *max_wait*.

*keys* = _COUNT_
	Number of live keys to reserve memory for: *5000*, *100k*, *10M*. Each key
	takes 32 bytes, plus 16 × _N_ in a sliding log or 32 × (_N_ + 1) with
	*concurrency*. Default: *100k*, or 10k for those two algorithms.

*when_full* = *evict* | *allow* | *deny*
	What happens when a new key finds no free slot, normally well above *keys*.
	*evict* replaces the candidate key with the lowest usage. *allow* admits the
	request without counting it. *deny* denies it until a candidate expires. Use
	*deny* if one request exhausts the limit, because a flood could then evict
	any key. Default: *evict*.

*ban* = _DURATION_, ...
	A denial bans the key for this long, or until the limit would admit it if that
	is later. Each further ban takes the next of up to 8 steps, and the last one
	repeats. A key returns to the first step once it has been unbanned for as long
	as the longest step. Default: no ban.

*ban_scope* = *key* | *client*
	*client* also bans the address that sent the request, from every HTTP request.
	Default: *key*.

*dry_run* = *true* | *false*
	Count denials without enforcing them. Default: *false*.

*record_keys* = *true* | *false*
	Record the keys that are denied, for *ratemap top*, *ratemap denials* and
	*ratemap bans*. Default: as in *[ratemap]*.

*scope* = *host* | *cluster*
	*cluster* shares the limit between hosts. It requires *[redis]* and a syncer,
	such as *ratemap sync*, on each host, and does not support *concurrency* or
	*fair-share*. The next three settings apply only to cluster policies. Default: *host*.

*lease* = *auto* | *off* | _NUMBER_
	How many tokens a host takes from Redis in advance. *auto* follows demand,
	and a number sets a maximum. With *off*, every check calls Redis and is
	exact. Leaky buckets and sliding logs require *off*. Default: *auto*.

*overdraft* = _NUMBER_
	Tokens per key that a host may spend on credit when it has none. Not allowed
	with *lease = off*. Default: *0*.

*on_unreachable* = *local* | *allow* | *deny*
	What a host does without Redis or a syncer: enforce the limit ÷ *hosts*,
	admit everything (fail open) or deny everything (fail closed). Default:
	*local*.

## [route NAME]

Routes select the policies and keys for an HTTP request. The first matching
route decides, unless it has *continue*. Either all the policies are charged or
none. A request that matches no route is not limited. A file in which a request
must have more than 16 limits is an error.

*match* = [_METHOD_...] _PATH_
	A trailing *\** is a wildcard: */api/\** matches */api* and */api/a/b*, but
	not */apiary*. The request path is first decoded, and its query, dot
	segments, and duplicate and trailing slashes are removed. *GET* includes
	*HEAD*, and the methods *ANY* and *ALL* match every method. Required.

	A whole segment *{*_NAME_*}* or *:*_NAME_ matches any one segment, even if it is
	percent-encoded, and so does a *\** that is not at the end. Everything else is
	literal. To avoid a warning about a character, percent-encode it: */%2E\**
	matches the paths that start with a dot. See also AMBIGUOUS PATHS.

*host* = _GLOB_, ...
	Match only these hosts, such as *shop.example* or *\*.shop.example*. In a
	glob, *\** is any text and *?* is any byte. Case, the port and a final dot are
	ignored. Default: any host.

*user_agent* = _GLOB_, ...
	Match only if a glob, such as *\*bot\**, matches the whole User-Agent. Case is
	ignored, and *-* matches a request without one. Default: any client.

*from* = _NETWORK_, ...
	Match only these clients, in the syntax of *trusted_proxies*. Default: any
	client.

*when* = *header:*_NAME_ _VALUE_
	Match only if a trusted proxy sent this header. The proxy must set or remove
	the header on every request. _NAME_ must be spelled as the proxy sends it,
	except for its case. Default: no condition.

*apply* = _POLICY_ [*by* _KEY_], ... | *none*
	The policies to charge. Required. _KEY_ is one of the following, or several
	joined by *+*:

	*ip*
		The client's address. This is the default.

	*ip/*_BITS_[*/*_BITS_]
		The client's IPv4 network, such as *ip/24*. The second number is for IPv6,
		and defaults to *ipv6_prefix*.

	*host*, *bearer*
		The request's host, or the token in its Authorization header.

	*header:*_NAME_, *cookie:*_NAME_, *query:*_NAME_
		The named value. If it is missing, the client's address is used. In a
		header's name, *-* and *\_* are the same. The case and spacing of an
		Authorization scheme are ignored, and so are the case, port and final dot
		of Host.

	*form:*_NAME_, *json:*_NAME_[*.*_NAME_...]
		A field of a URL-encoded or JSON body. A body of over 64 KiB gets status 413,
		one of another type or encoding 415, and one with the field twice 400.

	*path*, *param:*_NAME_
		The normalised path, or the segment that a placeholder has matched.

	*lower(*_PART_*)*
		One of these parts, trimmed and in ASCII lower case.

	*all*
		One key for every client.

*cost* = _NUMBER_ | *response-time* | *response-header:*_NAME_
	The cost charged to each policy. With the seconds of the response time or the
	value of a response header, a request needs a remaining amount above 0, and is
	charged afterwards, even into debt. A missing header costs 1. Default: *1*.

*charge_on* = _STATUS_...
	Statuses or classes, such as *404 410* or *4xx*. A request is denied if its
	cost would be, but is charged only after such a response. Default: every
	request is charged.

*refund_on* = _STATUS_...
	A request is charged first, and refunded after such a response, so parallel
	requests cannot pass the limit. Default: none.

*weight* = _COUNT_
	How many times the usual share each key gets in the route's *fair-share*
	policies. An override's weight replaces it. Default: the usual share.

*exempt* = _NETWORK_, ...
	An allowlist of clients that the route admits without a charge, in the syntax
	of *trusted_proxies*. Default: none.

*continue* = *true* | *false*
	Whether later routes are tried too. All that match are checked together.
	Default: *false*.

## [descriptor NAME]

These sections limit the calls to *ratemap serve --envoy*. The first one that
matches a descriptor decides it, and one that matches none is not limited. A
call's descriptors are charged together or not at all.

*domain* = _TEXT_
	The domain of Envoy's rate limit filter. Required.

*match* = _ENTRY_[*=*_VALUE_], ...
	All the entries of the descriptor, in order. A bare name takes any value.
	Case counts. Required.

*apply* = _POLICY_ [*by* _KEY_], ... | *none*
	A key is an entry's name, *lower(*_ENTRY_*)* or *all*, or several joined
	with *+*. Without *by*, it is all the bare names. The entry
	*remote_address* gives the same key as a route's *ip*. Required.

## [http]

*headers* = *all* | *x-ratelimit* | *ietf* | *none*
	Which response headers to send: X-RateLimit-Limit, -Remaining and -Reset, or
	the IETF's RateLimit and RateLimit-Policy. Both sets include Retry-After.
	Default: *all*.

*trusted_proxies* = _NETWORK_, ...
	IP addresses, CIDR ranges such as *10.0.0.0/8*, or *unix* for connections
	over a Unix socket. *file:*_PATH_ adds those in a file, one on each line, which
	is read together with the policy file. A comma ends the path, and *#* or *;*
	starts a comment in the file. For a request from a trusted proxy, the client is
	the rightmost untrusted address in *client_ip_header*. An IPv4 entry also
	matches that address behind NAT64 (64:ff9b::/96). Default: none.

*client_ip_header* = _NAME_
	The header in which trusted proxies name the client, such as X-Real-IP,
	CF-Connecting-IP or Forwarded (RFC 7239). A port is dropped. Without
	brackets, the end of an IPv6 hop is a port only if the whole hop is not an
	address. Default: *X-Forwarded-For*.

*loose_paths* = *true* | *false*
	Whether routes ignore a path's case, its ;parameters, and a final .json or
	.xml. Default: *false*.

*body* = *text* | *json*
	With *json*, a refusal's body is RFC 9457 problem details. Default: *text*.

*cors* = _ORIGIN_, ... | *\**
	Preflights from these origins, such as *https://app.example*, are not charged,
	and their scripts can read a refusal. Default: none.

*ipv6_prefix* = _BITS_
	Prefix length that identifies an IPv6 client, 1 to 128. A NAT64
	(64:ff9b::/96), Teredo or 6to4 client is keyed by its IPv4 address, and one in
	64:ff9b:1::/48 by its whole address. Default: *64*.

## [redis]

Cluster policies store their counts in Redis 6 or later, or Valkey. Only each
host's syncer connects. Paths must be absolute. A setting that the URL scheme
does not use is an error.

*url* = _URL_
	Required, in one of these forms:

		*redis://*_HOST_[:_PORT_][/_DB_]++
*unix:///*_PATH_[*?db=*_DB_]++
*redis+sentinel://*_HOST_[:_PORT_],.../_NAME_[/_DB_]++
*redis+cluster://*_HOST_[:_PORT_],...

	For TLS, write *rediss* instead of *redis*. The default port is 6379, or
	26379 for a sentinel. You can list up to 9 hosts. Put IPv6 addresses in
	brackets. A percent-encoded \[_USER_]:_PASSWORD_@ may precede the first host.
	In any scheme, *valkey* can replace *redis*, as in *valkey://* and *valkeys://*.

*prefix* = _TEXT_
	Prefix of every Redis key: up to 63 characters from *A-Z a-z 0-9 . \_ - : /*.
	Default: *ratemap*.

*timeout* = _DURATION_
	Maximum time that a check waits for Redis, from *1ms* to *10s*. Default:
	*50ms*.

*hosts* = _COUNT_
	Number of hosts that share the quotas. Default: *1*.

*user* = _NAME_
	ACL user. Requires a password. Default: Redis's default user.

*password* = _TEXT_++
*password_file* = _PATH_++
*password_env* = _VARIABLE_
	Give at most one of these. The syncer reads the file or variable on every
	connection, so workers need no access to it. Default: none.

*sentinel_user* = _NAME_
	ACL user for the sentinels. Requires a sentinel password. Default: the
	sentinels' default user.

*sentinel_password* = _TEXT_++
*sentinel_password_file* = _PATH_++
*sentinel_password_env* = _VARIABLE_
	The sentinels' password, given in the same ways. Default: none.

*ca_file* = _PATH_
	Trusted CA certificates, in PEM. The server's chain and name are always
	verified. Default: the system's CAs.

*cert_file* = _PATH_
	Client certificate and chain. Default: none.

*key_file* = _PATH_
	Unencrypted client key. Default: read from *cert_file*.

*tls_name* = _NAME_
	Name required in every server certificate. Default: the host connected to.

# AMBIGUOUS PATHS

Servers and frameworks read some paths in different ways, so a request is
charged under the route of each reading. The readings are all combinations of
doing or not doing these steps. Each example is also read as */login*.

Resolve dot segments, before or after decoding
	*/x/../login*, */x/%2e%2e/login*, */x%2Fy/../login*, */x/..;/login*

Merge slashes, or take a leading // for a host
	*//login*, *//host/login*

Take %2F or a backslash for a slash
	*/x/..%2Flogin*, */x\\..\\login*

End the path at # or a NUL, and drop tabs, newlines and trailing spaces
	*/login#x*, */login%00x*, */login%0A*

Decode and parse a second time, as happens behind some proxies
	*/%256cogin*, */login%3Fx*

PHP also serves */login.php/x* as */login.php*, and a front controller serves
*/index.php/login* as */login*. Honest clients use such paths, so these two
readings add a route only if it comes before the path's own route.

Under *by path*, readings that differ are different keys, so */a%3Fb* is charged
to both */a?b* and */a*.

A request gets 400 if its path has more than 64 readings, if they take more than
60 KiB together, or if their routes have more than 16 different limits. A path
with no escape, dot segment or doubled slash has one reading, and may have any
length.

# SPELLINGS OF A KEY

Parts
	Within a key of several parts, *+* and *%* become *%2B* and *%25*. Cookies
	and query parameters are decoded. *lower* removes spaces and control
	characters from both ends.

Headers
	In a name, *-* and *\_* are the same, though nginx drops names with an
	underscore unless *underscores_in_headers* is on. In Authorization and
	Proxy-Authorization, the scheme's case and the spaces after it are ignored.
	Any other key from a server's own configuration gets that rule for Bearer
	and Basic only.

Repeated headers
	Apache, WSGI and PHP join the lines of a header with commas. There, "c, c"
	is the key "c", and "a, b" gets 400. A value is kept whole if its header is
	a standard one that allows commas, such as User-Agent or Accept-Language, or
	if it consists of name=value parameters, quoted text or JSON.

Fields of the body
	Case is ignored in a name. In a form, so are leading spaces, anything after
	a NUL, and a suffix in brackets. There a dot, an underscore, a space and
	brackets are the same, and a semicolon also ends a field. A field that is
	only in the query counts too, as *user[email]* does for *json:user.email*. A
	route with both a *form:* and a *json:* key takes either type of body.

# LIMITS

- The maximum file size is 1 MiB.
- A region has at most 1,024 policies, including dynamic ones, and one check
  uses at most 256.
- A file has at most 1,024 routes and descriptors, each with up to 16 policies,
  8 parts per key and a path of 1,024 bytes.
- A route has at most 1,024 globs of each kind, each of up to 255 bytes.
- A list file has at most 8 MiB, and so do all routes with their lists. An IPv4
  range takes up to 20 bytes each time that it is used.
- *cors* has at most 1,023 bytes, and an origin 127.
- A policy, route or region name has up to 63 bytes from *A-Z a-z 0-9 . \_ -*.
- A key has up to 4,096 arbitrary bytes and must not be empty.
- *keys* and *dynamic_keys* are at most 1,000,000,000, *max_records* and
  *max_auto_bans* 100,000,000, and
  *denial_log* and *max_owned_permits* 1,000,000.
- *max_wait* is at most 5 minutes, *max_waiters* 4,096 and *weight* 1,000.
- A period, *hold* or step of *ban* is between 1 ms and 366 days.
- A bucket's _N_, *burst* and *queue* are at most 10^12, and its rate at most
  10^10 per second. _N_ has up to 6 decimal places, and the others 3.
- _N_ is at most 10^12 for a clock-aligned fixed window, 16,000,000 for a
  *first-request* window or sliding counter, and 16,000 for a sliding log or
  *concurrency*. It is at most 4,096 for a fair share in flight.
- *lease* and *overdraft* are at most 10^9.
- In a cluster policy, _N_ has up to 3 decimal places, and the period must be a
  whole number of microseconds.

# EXAMPLES

A site behind a proxy, with 10 logins per 15 minutes for each address and a
rate limit for each API key:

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

One quota per tenant, shared by four hosts:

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

The full manual covers choosing an algorithm, sizing a region and running a
cluster. Debian installs it in _/usr/share/doc/ratemap/_.
