'use strict';

const { Guard } = require('./guard.js');

/** @type {typeof import('../types/fastify.js').ratemap} */
const plugin = async (app, { limiter, ...options }) => {
  const guard = new Guard(limiter, options);

  if (!app.hasRequestDecorator('ratemap')) app.decorateRequest('ratemap', undefined);
  app.addHook('onRequest', (request, reply, done) => {
    /** @param {import('./guard.js').Verdict | null} verdict */
    const proceed = (verdict) => {
      if (!verdict) return;
      const { decision, refusal } = verdict;
      if (decision) request.ratemap = decision;
      if (refusal) reply.code(refusal.status).type(refusal.type).send(Buffer.from(refusal.body));
      else done();
    };

    const verdict = guard.check(request, request.raw, reply.raw, request.url, '');
    if (verdict instanceof Promise) verdict.then(proceed).catch(done);
    else proceed(verdict);
  });
};

// The hook applies to the scope that registers the plugin, and not to a new one.
exports.ratemap = Object.assign(plugin, { [Symbol.for('skip-override')]: true });
