'use strict';
// Checks a request of Node's HTTP server, for the middleware of any framework.

const { STATUS_CODES } = require('node:http');
const { peekBody } = require('./body.js');
const { Decision } = require('./decision.js');
const { Limiter } = require('./limiter.js');
const { native, open } = require('./native.js');
const { follow, appendHeader } = require('./response.js');
const { headerPairs } = require('./result.js');

/**
 * @typedef {import('./result.js').Result} Result
 * @typedef {import('node:http').ServerResponse} Response
 * @typedef {{ status: number, type: string, body: string }} Refusal
 * @typedef {{ decision?: Decision, refusal?: Refusal }} Verdict
 */

const TIMER_MAX_MS = 2 ** 31 - 1;

/**
 * Resolves with false as soon as the client hangs up.
 * @param {Response} response
 * @param {number} ms
 * @returns {Promise<boolean>}
 */
function staysConnected(response, ms) {
  return new Promise((resolve) => {
    const finish = (isConnected = false) => {
      clearTimeout(timer);
      response.off('close', finish);
      resolve(isConnected);
    };
    const timer = setTimeout(finish, Math.min(Math.ceil(ms), TIMER_MAX_MS), true);
    if (response.destroyed) finish();
    else response.on('close', finish);
  });
}

/**
 * @param {Response} response
 * @param {Result | boolean} result
 * @returns {Verdict}
 */
function conclude(response, result) {
  if (typeof result === 'boolean') return {};
  if (result.headers || result.handle) follow(response, result);
  const decision = result.headers === undefined ? undefined : new Decision(result);
  if (!result.refusal) return { decision };

  const { status, type, body, cors } = result.refusal;
  for (const [name, value] of headerPairs(cors)) {
    if (name === 'Vary') appendHeader(response, name, value);
    else response.setHeader(name, value);
  }
  const text = `${STATUS_CODES[status] ?? 'Denied'}\n`;
  return {
    decision,
    refusal: { status, type: type ?? 'text/plain; charset=utf-8', body: body || text },
  };
}

/** @template Request */
class Guard {
  #limiter;
  #options;

  /**
   * @param {unknown} limiter
   * @param {import('../types/index.js').MiddlewareOptions<Request>} options
   */
  constructor(limiter, { policy, key, cost = 1, status = 429, onError = 'allow', log }) {
    if (policy === undefined ? key !== undefined || cost !== 1 : typeof policy !== 'string') {
      throw new TypeError('policy must be a name, and key and cost need one; a route sets its own');
    }
    if (!Number.isInteger(status) || status < 400 || status > 599) {
      throw new RangeError('status must be from 400 to 599');
    }
    if (onError !== 'allow' && onError !== 'deny') {
      throw new TypeError("onError must be 'allow' or 'deny'");
    }
    this.#options = { policy, key, cost, status, failsClosed: onError === 'deny' };
    this.#limiter =
      Limiter.handleOf(limiter) ??
      open(/** @type {string} */ (limiter), { logsFailure: true, log });
  }

  /** @param {Request} request */
  #rules(request) {
    const { policy, key, cost } = this.#options;
    if (policy === undefined) return null;
    const value = (typeof key === 'function' ? key(request) : key) ?? '';
    return [policy, value, typeof cost === 'function' ? cost(request) : cost];
  }

  /**
   * Returns a promise only if the request has to wait. It gives null if the client hangs up.
   * @param {Request} request the framework's own object
   * @param {import('node:http').IncomingMessage} raw
   * @param {Response} response
   * @param {string} target
   * @param {string} otherTarget a second path that the framework may route the request by
   * @returns {Verdict | Promise<Verdict | null>}
   */
  check(request, raw, response, target, otherTarget) {
    const { status, failsClosed } = this.#options;
    const [rules, method] = [this.#rules(request), raw.method ?? 'GET'];
    const peer = raw.socket.remoteAddress ?? '';
    const headers = raw.rawHeaders.join('\n').replace(/^:authority\n/m, 'host\n');

    /** @param {Buffer | true | null} body */
    const begin = (body) =>
      native.begin(
        this.#limiter,
        rules,
        status,
        failsClosed,
        method,
        target,
        otherTarget,
        peer,
        headers,
        body,
      );

    /** @param {Result | boolean} result */
    const wait = async (result) => {
      if (result === true) {
        const body = await peekBody(raw);
        if (!body) return null;
        result = begin(body);
      }
      while (typeof result !== 'boolean' && (result.isPending || result.waitMs > 0)) {
        if (!(await staysConnected(response, result.waitMs))) {
          if (result.handle) native.end(result.handle);
          return null;
        }
        if (!result.isPending || !result.handle) break;
        result = native.poll(result.handle, headers);
      }
      return conclude(response, result);
    };

    // If a body parser came first, a key in the body is missing, which the library logs and counts.
    const result = begin(raw.readableDidRead ? null : true);
    const mustWait = result === true || (result && (result.isPending || result.waitMs > 0));
    return mustWait ? wait(result) : conclude(response, result);
  }
}

module.exports = { Guard };
