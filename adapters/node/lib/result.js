'use strict';
// What the addon reports about a check.

/**
 * @typedef {{ readonly brand: 'check' }} CheckHandle
 * @typedef {{ status: number, type: string | null, body: string, cors: string }} Refusal
 */

/**
 * A block has each name and each value on a line of its own.
 * @param {string} block
 */
function headerPairs(block) {
  /** @type {[string, string][]} */
  const pairs = [];
  const lines = block.split('\n');
  for (let at = 0; at + 1 < lines.length; at += 2) pairs.push([lines[at], lines[at + 1]]);
  return pairs;
}

class Result {
  /**
   * The arguments from `headers` on are missing if there is no decision.
   * @param {CheckHandle | undefined} handle only if the check must be polled or ended
   * @param {number} waitMs
   * @param {boolean} isPending
   * @param {boolean} needsResponse
   * @param {Refusal | undefined} refusal
   * @param {string | null | undefined} route
   * @param {string | undefined} headers
   * @param {boolean} allowed
   * @param {import('../types/index.js').Reason} reason
   * @param {string} policy
   * @param {number} limit
   * @param {number} remaining
   * @param {number} debt
   * @param {number} retryAfter
   * @param {number} resetAfter
   * @param {number} delay
   */
  // prettier-ignore
  constructor(
    handle, waitMs, isPending, needsResponse, refusal, route,
    headers, allowed, reason, policy, limit, remaining, debt, retryAfter, resetAfter, delay,
  ) {
    this.handle = handle;
    this.waitMs = waitMs;
    this.isPending = isPending;
    this.needsResponse = needsResponse;
    this.refusal = refusal;
    this.headers = headers;
    this.fields = {
      allowed, reason, policy, route: route ?? null,
      limit, remaining, debt, retryAfter, resetAfter, delay,
    };
  }
}

exports.Result = Result;
exports.headerPairs = headerPairs;
