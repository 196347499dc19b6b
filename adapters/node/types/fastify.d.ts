import type { FastifyPluginAsync, FastifyRequest } from 'fastify';
import type { Decision, Limiter, MiddlewareOptions } from './index.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set by the plugin if a limit applies to the request. */
    ratemap?: Decision;
  }
}

export interface PluginOptions extends MiddlewareOptions<FastifyRequest> {
  /** A Limiter, or the path of a policy file. */
  limiter: Limiter | string;
}

/** A plugin that limits requests by a policy file's routes, or by one `policy`. */
export const ratemap: FastifyPluginAsync<PluginOptions>;
