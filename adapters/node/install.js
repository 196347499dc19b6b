'use strict';
// npm runs this when it installs the package. It builds the addon with Meson.

const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');

const root = path.join(__dirname, '../..');
const build = fs.mkdtempSync(path.join(root, 'build-'));
const PATH = `${path.dirname(process.execPath)}:${process.env.PATH}`;

/** @param {string[]} words */
const meson = (...words) =>
  execFileSync('meson', words, { cwd: root, env: { ...process.env, PATH }, stdio: 'inherit' });

try {
  const off = ['cli', 'man', 'tests'].map((part) => `-D${part}=disabled`);
  meson('setup', build, '-Dnode=enabled', '-Ddebug=false', ...off);
  meson('compile', '-C', build, 'node');
  fs.copyFileSync(
    path.join(build, 'adapters/node/ratemap.node'),
    path.join(__dirname, 'lib/ratemap.node'),
  );
} catch (error) {
  console.error(
    `ratemap: cannot build the addon (${error}). It needs a C compiler, meson, pkg-config and the headers of liburcu and xxHash; see docs/how-to/node.md.`,
  );
  process.exitCode = 1;
} finally {
  fs.rmSync(build, { recursive: true });
}
