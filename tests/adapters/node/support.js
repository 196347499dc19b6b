'use strict';

const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const path = require('node:path');

const scratch = () => fs.mkdtempSync(path.resolve('case-'));

const newUrl = () => `ratemap://${scratch()}/region?keys=100`;

function policyFile(text) {
  const folder = scratch();
  fs.writeFileSync(`${folder}/limits.ini`, `[ratemap]\nregion = ${folder}/region\n${text}`);
  return `${folder}/limits.ini`;
}

/** Resolves with the server's URL. */
async function listen(test, server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  test.after(() => {
    server.close();
    server.closeAllConnections?.();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

/** Resolves with the process, and a [redis] section whose timeout tolerates stalls. */
async function startRedis(test) {
  const probe = net.createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');

  const options = ['--bind', '127.0.0.1', '--port', port, '--save', ''];
  const redis = spawn(process.env.REDIS_SERVER, options, { cwd: scratch(), env: {} });
  test.after(() => redis.kill('SIGKILL'));
  await new Promise((resolve) =>
    redis.stdout.on('data', (text) => String(text).includes('Ready to accept') && resolve()),
  );
  return [redis, `[redis]\nurl = redis://127.0.0.1:${port}\ntimeout = 10s\n`];
}

module.exports = { scratch, newUrl, policyFile, listen, startRedis };
