'use strict';

const { Guard } = require('./guard.js');

exports.RatemapStore = require('./store.js').RatemapStore;

/**
 * Express ignores the case of a path, so /LOGIN must not get past a route for /login.
 * @param {string} target
 */
function inLowerCase(target) {
  const [path] = target.split('?', 1);
  return /[A-Z]/.test(path) ? path.replace(/[A-Z]+/g, (letters) => letters.toLowerCase()) : '';
}

/** @type {typeof import('../types/express.js').ratemap} */
exports.ratemap = (limiter, options = {}) => {
  const guard = new Guard(limiter, options);

  return (request, response, next) => {
    /** @param {import('./guard.js').Verdict | null} verdict */
    const proceed = (verdict) => {
      if (!verdict) return;
      const { decision, refusal } = verdict;
      if (decision) Object.assign(request, { ratemap: decision });
      if (!refusal) return next();
      response.statusCode = refusal.status;
      response.setHeader('Content-Type', refusal.type);
      response.end(refusal.body);
    };

    const target = String(Reflect.get(request, 'originalUrl') ?? request.url);
    const verdict = guard.check(request, request, response, target, inLowerCase(target));
    if (verdict instanceof Promise) verdict.then(proceed).catch(next);
    else proceed(verdict);
  };
};
