<?php

/** The ratemap extension's classes, for editors and static analysers. Do not include this file. */

namespace Ratemap;

/** The key is empty or too long, or the cost is no number from 0 up. */
class InputException extends \InvalidArgumentException {}

/** The file cannot be opened, the policy is missing, or the region has been destroyed. */
class LimiterException extends \RuntimeException {}

/** A policy file. It is opened at its first use in a process, and stays open between requests. */
final class Limiter
{
    /** @param ?string $config the policy file; null for the setting ratemap.config */
    public function __construct(?string $config = null) {}

    /**
     * Limits the current request: waits out a delay, sends the headers, and on a denial answers and
     * exits. A bad key or cost is answered with 400. A failure follows ratemap.on_error.
     *
     * @param ?string $policy null to go by the routes
     * @param ?string $key null or empty for the client's address
     * @return ?Decision null if no limit applies, or the limiter has failed
     */
    public function guard(
        ?string $policy = null,
        ?string $key = null,
        float|string $cost = 1.0,
    ): ?Decision {}

    /**
     * Decides and charges as guard() does, and leaves waiting and answering to the caller.
     *
     * @return ?Decision null if no limit applies
     * @throws InputException|LimiterException
     */
    public function checkRequest(
        ?string $policy = null,
        ?string $key = null,
        float|string $cost = 1.0,
    ): ?Decision {}

    /**
     * The key that guard() uses for a value: the client's address if it is null or empty.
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
     * Whether a check would be admitted. Charges nothing.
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
     * Takes back up to $cost of the key's newest charges.
     *
     * @throws InputException|LimiterException
     */
    public function refund(string $policy, string $key, float $cost = 1.0): Decision {}

    /**
     * Forgets a key.
     *
     * @throws InputException|LimiterException
     */
    public function reset(string $policy, string $key): void {}
}

/** The state after a decision. Times are in seconds. */
final readonly class Decision
{
    /** The one that decided. */
    public string $policy;

    public bool $allowed;

    /** "ok", "limit", "too-costly", "table-full", "dry-run" or "unreachable". */
    public string $reason;

    public float $limit;

    public float $remaining;

    /** What the key has used beyond the limit. */
    public float $debt;

    /** 0 if allowed; null if the cost can never fit. */
    public ?float $retryAfter;

    /** Until nothing is charged. */
    public float $resetAfter;

    /** A leaky bucket's wait before the work may start. */
    public float $delay;

    private function __construct() {}

    /** @return array<string, string> the response headers, by name */
    public function headers(): array {}

    /** Sleeps for the delay, unless that has been done. headers() then counts from now. */
    public function wait(): void {}

    /** Frees its permits before the request ends. False if it had none, or one had lapsed. */
    public function release(): bool {}

    /** Makes its permits last for another `hold`. False if it had none, or one had lapsed. */
    public function renew(): bool {}
}
