<?php

/** The ratemap extension's classes, for editors and static analysers. Do not include this file. */

namespace Ratemap;

/** A key, cost, body, limit, amount, duration or address is invalid. */
class InputException extends \InvalidArgumentException {}

/**
 * The file cannot be opened, the policy is missing, or the region has been destroyed. The code of
 * this exception and of InputException is the C library's error code.
 */
class LimiterException extends \RuntimeException {}

/** A policy file. It is opened at its first use in a process, and stays open between requests. */
final class Limiter
{
    /** @param ?string $config the policy file; null for the setting ratemap.config */
    public function __construct(?string $config = null) {}

    /**
     * Returns a limiter for one request of a server that runs from the command line, such as
     * RoadRunner or Swoole. Use its checkRequest() instead of guard(), and then its endRequest().
     * If the limiter and its decisions are discarded first, their permits are released then.
     *
     * A PSR-7 request gives getMethod(), getRequestTarget(), getServerParams()['REMOTE_ADDR'],
     * getHeaders() and getBody(). To Swoole's request_uri, append "?" and its query_string.
     *
     * @param string $target the path and the query as they were received, not decoded
     * @param string $address the peer's IP address; empty for a Unix socket
     * @param array<string, string|list<string>> $headers the values, by name
     * @param ?string $body the body as it was received, or its first 65,537 bytes; without it, a
     *     key in the body is missing
     * @param bool $reportsResponse whether you will call reportResponse(); without it, nothing is
     *     charged or refunded by the response
     */
    public function forRequest(
        string $method,
        string $target,
        string $address,
        array $headers,
        ?string $body = null,
        bool $reportsResponse = false,
    ): Limiter {}

    /**
     * Charges or refunds a request from forRequest() by its response. Call it before you send the
     * headers. Only the first call counts, and a request that ends without one counts as 499.
     *
     * @param array<string, string|list<string>> $headers the response's values, by name
     */
    public function reportResponse(int $status, array $headers = []): void {}

    /** Ends a request from forRequest(): releases its permits, and charges its response time. */
    public function endRequest(): void {}

    /**
     * Limits the current request: sleeps for any delay, sets the headers, and on a denial responds
     * and exits. An invalid key, cost or body gets 400, 413 or 415. ratemap.on_error selects fail
     * open or closed. Shutdown functions and destructors still run after it exits.
     *
     * Every call charges the cost. Its headers are merged with those of the script and of other
     * calls, and header_remove() removes them.
     *
     * @param ?string $policy null to use the routes
     * @param ?string $key null or empty for the client's address
     * @return ?Decision null if no limit applies, the limiter has failed, or on the command line
     */
    public function guard(
        ?string $policy = null,
        ?string $key = null,
        float|string $cost = 1.0,
    ): ?Decision {}

    /**
     * Decides and charges as guard() does, but does not sleep, set headers or exit. A
     * LimiterException is counted as failed closed.
     *
     * @return ?Decision null if no limit applies
     * @throws InputException|LimiterException
     */
    public function checkRequest(
        ?string $policy = null,
        ?string $key = null,
        float|string $cost = 1.0,
    ): ?Decision {}

    /** Returns the response that guard() would send for a denial, or for an exception. */
    public function refusal(Decision|InputException|LimiterException $cause): Refusal {}

    /**
     * Returns the key that guard() uses for a value: the client's address if it is null or empty.
     *
     * @throws InputException|LimiterException
     */
    public function requestKey(?string $value = null): string {}

    /**
     * Admits and charges, or denies and charges nothing.
     *
     * @throws InputException|LimiterException
     */
    public function check(string $policy, string $key, float $cost = 1.0): Decision {}

    /**
     * Charges all of 1 to 256 limits, or none. Returns the denial with the longest wait, or else
     * the decision with the least remaining.
     *
     * @param array<array{0: string, 1: string, 2?: int|float}> $limits policy, key and cost
     * @throws InputException|LimiterException
     */
    public function checkAll(array $limits): Decision {}

    /**
     * Tells whether a check would be admitted. Charges nothing.
     *
     * @throws InputException|LimiterException
     */
    public function peek(string $policy, string $key, float $cost = 1.0): Decision {}

    /**
     * Charges a cost that has already been incurred, even if that leaves the key in debt.
     *
     * @throws InputException|LimiterException
     */
    public function charge(string $policy, string $key, float $cost = 1.0): Decision {}

    /**
     * Refunds up to $cost of the key's newest charges. The result's `refunded` is the amount.
     *
     * @throws InputException|LimiterException
     */
    public function refund(string $policy, string $key, float $cost = 1.0): Decision {}

    /**
     * Clears a key's usage, and ends its ban.
     *
     * @throws InputException|LimiterException
     */
    public function reset(string $policy, string $key): void {}

    /**
     * Gives a key its own limit, such as "50000/month" or "unlimited". It keeps its usage.
     * In a fair-share policy, a key has a weight instead of a limit.
     *
     * @param float|string|null $duration seconds, or text such as "7d"
     * @throws InputException|LimiterException
     */
    public function override(
        string $policy,
        string $key,
        ?string $limit = null,
        float $burst = 0.0,
        float|string|null $duration = null,
        int $weight = 0,
    ): void {}

    /**
     * Sets an override for each line "KEY LIMIT" of a file, or none. Returns their number.
     *
     * @throws InputException|LimiterException
     */
    public function importOverrides(
        string $policy,
        string $file,
        float $burst = 0.0,
        float|string|null $duration = null,
    ): int {}

    /**
     * Returns whether the key had an override. It keeps its usage.
     *
     * @throws InputException|LimiterException
     */
    public function clearOverride(string $policy, string $key): bool {}

    /**
     * @return list<Record>
     * @throws InputException|LimiterException
     */
    public function overrides(?string $policy = null, ?string $key = null): array {}

    /**
     * Adds one-off credit, which is spent after the key's regular allowance.
     *
     * @throws InputException|LimiterException
     */
    public function grant(
        string $policy,
        string $key,
        float $amount,
        float|string|null $duration = null,
    ): void {}

    /**
     * Returns whether the key had credit.
     *
     * @throws InputException|LimiterException
     */
    public function clearCredit(string $policy, string $key): bool {}

    /**
     * @return list<Record>
     * @throws InputException|LimiterException
     */
    public function credits(?string $policy = null, ?string $key = null): array {}

    /**
     * Bans a key in $policy, or else an address or network from all HTTP requests.
     *
     * @throws InputException|LimiterException
     */
    public function ban(
        string $key,
        ?string $policy = null,
        float|string|null $duration = null,
        string $reason = '',
        bool $cluster = false,
    ): void {}

    /**
     * Bans the network or key on each line of a file, or none. Returns their number.
     *
     * @throws InputException|LimiterException
     */
    public function importBans(
        string $file,
        ?string $policy = null,
        float|string|null $duration = null,
        string $reason = '',
        bool $cluster = false,
    ): int {}

    /**
     * Ends the ban in $policy, or else everywhere. Returns whether there was one.
     *
     * @throws InputException|LimiterException
     */
    public function unban(string $key, ?string $policy = null): bool {}

    /**
     * @return list<Record>
     * @throws InputException|LimiterException
     */
    public function bans(?string $policy = null, ?string $key = null): array {}

    /**
     * Exempts the HTTP requests of an address or network from limits and bans.
     *
     * @throws InputException|LimiterException
     */
    public function allow(
        string $network,
        float|string|null $duration = null,
        string $reason = '',
        bool $cluster = false,
    ): void {}

    /**
     * Returns whether the network was allowed.
     *
     * @throws InputException|LimiterException
     */
    public function clearAllowed(string $network): bool {}

    /**
     * @return list<Record>
     * @throws InputException|LimiterException
     */
    public function allowedNetworks(): array {}

    /**
     * Describes a key under one policy. Charges nothing.
     *
     * @throws InputException|LimiterException
     */
    public function usage(string $policy, string $key): KeyUsage {}

    /**
     * Describes a key under every policy.
     *
     * @return array<string, KeyUsage> by policy
     * @throws InputException|LimiterException
     */
    public function show(string $key): array {}

    /**
     * Reads the denial log, oldest first.
     *
     * @param float $since a Unix time
     * @return list<Denial>
     * @throws InputException|LimiterException
     */
    public function denials(?string $policy = null, ?string $key = null, float $since = 0.0): array {}

    /**
     * Tells what the routes would decide for a request from $address. Charges nothing.
     *
     * @param array<string, string|list<string>> $headers the values, by name
     * @throws InputException|LimiterException
     */
    public function explain(
        string $method,
        string $target,
        string $address,
        array $headers = [],
        ?string $body = null,
    ): Explanation {}

    /**
     * Returns the key that routes use for an IP address, such as "2001:db8:1:2::/64".
     *
     * @throws InputException|LimiterException
     */
    public function addressKey(string $address): string {}

    /**
     * Writes a snapshot of the region, by default to the policy file's `snapshot`.
     *
     * @throws InputException|LimiterException
     */
    public function save(?string $file = null): void {}
}

/**
 * The state after a decision. Times are in seconds. Its permits belong to the request, even if the
 * script discards it. A child of pcntl_fork() releases only the permits that it has acquired.
 */
final readonly class Decision
{
    /** The policy that decided. */
    public string $policy;

    public bool $allowed;

    /**
     * "ok", "limit", "too-costly", "table-full", "dry-run", "unreachable", "banned" or
     * "overloaded".
     */
    public string $reason;

    /** The key's own limit. This and $remaining are INF for an unlimited key. */
    public float $limit;

    public float $remaining;

    /** What the key has used beyond the limit. */
    public float $debt;

    /** 0 if allowed; null if the cost can never be admitted, or a ban has no end. */
    public ?float $retryAfter;

    /** The time until the full limit is available again. */
    public float $resetAfter;

    /** How long a leaky bucket requires you to wait before the work starts. */
    public float $delay;

    /** The amount that the key got back. It is set only in the result of refund(). */
    public float $refunded;

    private function __construct() {}

    /**
     * Returns the headers to set. Each replaces any header of its name in the response.
     *
     * @param array<string, string|list<string>> $existing the response's headers, to merge with
     * @return array<string, string> the values, by name
     */
    public function headers(array $existing = []): array {}

    /** Sleeps for the delay, only the first time. The times in headers() then count from now. */
    public function wait(): void {}

    /** Releases its permits early. Returns false if it had none, or one had expired. */
    public function release(): bool {}

    /** Extends its permits by another `hold`. Returns false if it had none, or one had expired. */
    public function renew(): bool {}
}

/** An override, a credit, a ban or an allowed network. */
final readonly class Record
{
    /** Null for a network. */
    public ?string $policy;

    public string $key;

    public bool $isDigest;

    public bool $cluster;

    /** In seconds; null if it lasts until it is cleared. */
    public ?float $expiresAfter;

    /** An override's, such as "50000/month" or "unlimited". */
    public ?string $limit;

    public float $burst;

    /** What is left of a credit. */
    public float $amount;

    public string $reason;

    /** An automatic ban's, from 1; otherwise 0. */
    public int $step;

    /** An override's in a fair-share policy; otherwise 0. */
    public int $weight;
}

/** One key under one policy. A time is null if there is nothing to end, or it has no end. */
final readonly class KeyUsage
{
    /** Null for an unlimited key, and so is $remaining. */
    public ?float $limit;

    public float $used;

    /** It includes credit, and ignores a ban. */
    public ?float $remaining;

    /** The Unix time at which $used is back to zero. */
    public ?float $resetAt;

    public ?string $override;

    public ?float $overrideExpiresAfter;

    public float $credit;

    public ?float $creditExpiresAfter;

    public bool $banned;

    public ?float $banExpiresAfter;

    public string $banReason;
}

/** An entry of the denial log: $count denials between two Unix times. */
final readonly class Denial
{
    /** Null if the client's address was banned. */
    public ?string $policy;

    public string $key;

    public bool $isDigest;

    public string $reason;

    public float $first;

    public float $last;

    public int $count;
}

/** The response that refuses a request. It follows `body` and `cors` in [http]. */
final readonly class Refusal
{
    public int $status;

    /** @var array<string, string> the values, by name */
    public array $headers;

    public string $body;
}

/** What the routes would decide for a request. */
final readonly class Explanation
{
    /** The first route that applies a limit, or else the first that matches. */
    public ?string $route;

    /** Null if no limit applies. */
    public ?Decision $decision;

    /** @var list<Decision> one for each limit */
    public array $each;

    /** @var list<string> one for each limit */
    public array $keys;

    /** @var list<?string> one for each limit; null for a banned address */
    public array $routes;
}
