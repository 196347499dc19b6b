import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Decision, Limiter, LimiterOptions, MiddlewareOptions } from './index.js';

declare global {
  namespace Express {
    interface Request {
      /** Set by the middleware if a limit applies to the request. */
      ratemap?: Decision;
    }
  }
}

/** Middleware that limits requests by a policy file's routes, or by one `policy`. */
export function ratemap<Request extends IncomingMessage = IncomingMessage>(
  limiter: Limiter | string,
  options?: MiddlewareOptions<Request>,
): (request: Request, response: ServerResponse, next: (error?: unknown) => void) => void;

export interface StoreOptions extends LimiterOptions {
  /** Such as "ratemap://NAME?keys=1M". By default, each application has a region of its own. */
  url?: string;
  /** Stores with the same prefix share their counts. By default, each limiter has its own. */
  prefix?: string;
}

export interface Hits {
  totalHits: number;
  resetTime: Date | undefined;
}

/** A store for express-rate-limit, which all the processes and threads of a host share. */
export class RatemapStore {
  constructor(options?: StoreOptions);
  localKeys: boolean;
  prefix?: string;
  init(options: { windowMs: number; limit?: unknown; max?: unknown }): void;
  get(key: string): Promise<Hits | undefined>;
  increment(key: string): Promise<Hits>;
  decrement(key: string): Promise<void>;
  resetKey(key: string): Promise<void>;
  resetAll(): Promise<void>;
}
