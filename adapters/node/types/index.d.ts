/** 1 to 4,096 bytes. A string is encoded as UTF-8. */
export type Key = string | Uint8Array;

export type Reason =
  | 'ok'
  | 'limit'
  | 'too-costly'
  | 'table-full'
  | 'dry-run'
  | 'unreachable'
  | 'banned'
  | 'overloaded';

/** Gets each warning and failure as one line. The default is `console.warn`. */
export type Log = (message: string) => void;

/** A verdict, and the key's state after it. Times are in seconds. */
export interface Decision {
  readonly allowed: boolean;
  readonly reason: Reason;
  readonly policy: string;
  readonly route: string | null;
  readonly limit: number;
  readonly remaining: number;
  readonly debt: number;
  /** Infinity if the request can never be admitted. */
  readonly retryAfter: number;
  readonly resetAfter: number;
  /** With a leaky bucket, how long to wait before doing the work. */
  readonly delay: number;
  /** The response headers for this decision. */
  headers(): Record<string, string>;
  /** Releases the permits of an in-flight limit, if there are any. */
  release(): void;
  /** Extends the permits. Returns false unless they were still held. */
  renew(): boolean;
}

export interface LimiterOptions {
  log?: Log;
}

/** A policy file and its region. A `policy` is a name from the file, or a limit such as "10/minute". */
export class Limiter {
  /** `config` is a policy file's path, or a URL such as "ratemap://NAME". */
  constructor(config: string, options?: LimiterOptions);
  /** Admits and charges the request, or denies it and charges nothing. */
  check(policy: string, key: Key, cost?: number): Promise<Decision>;
  /** Admits and charges all of the requests, or charges none. */
  checkAll(
    requests: ReadonlyArray<readonly [policy: string, key: Key, cost?: number]>,
  ): Promise<Decision>;
  /** Tells whether a check would be admitted. Charges nothing. */
  peek(policy: string, key: Key, cost?: number): Promise<Decision>;
  /** Charges the cost even if that exceeds the limit. */
  charge(policy: string, key: Key, cost?: number): Promise<Decision>;
  /** Refunds up to `cost` of the key's newest charges. */
  refund(policy: string, key: Key, cost?: number): Promise<Decision>;
  /** Clears a key's usage, and ends its ban. */
  reset(policy: string, key: Key): Promise<void>;
  /** Stops the syncer and detaches. A named region keeps its state. */
  close(): void;
}

export interface MiddlewareOptions<Request> extends LimiterOptions {
  /** Applies this one policy instead of the file's routes. */
  policy?: string;
  /** With `policy`. An empty or missing key means the client's address. */
  key?: string | ((request: Request) => Key | null | undefined);
  /** With `policy`. The default is 1. */
  cost?: number | ((request: Request) => number);
  /** Of a denial. The default is 429. */
  status?: number;
  /** Whether a failure of the limiter admits the request, which is the default, or gives 503. */
  onError?: 'allow' | 'deny';
}
