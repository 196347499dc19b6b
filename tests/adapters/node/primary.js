'use strict';
// Runs a script in four workers, replaces any that dies, and restarts them gracefully on SIGHUP.

const cluster = require('node:cluster');

cluster.setupPrimary({ exec: process.argv[2] });
cluster.on('listening', () => console.error('listening'));
cluster.on('exit', () => cluster.fork());
for (let i = 0; i < 4; i++) cluster.fork();

process.on('SIGHUP', () => Object.values(cluster.workers).forEach((worker) => worker.disconnect()));
process.on('SIGTERM', () => {
  cluster.removeAllListeners('exit');
  cluster.disconnect();
});
