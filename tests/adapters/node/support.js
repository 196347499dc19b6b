'use strict';

const { once } = require('node:events');
const fs = require('node:fs');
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

module.exports = { scratch, newUrl, policyFile, listen };
