'use strict';
// Runs a script in four workers, replaces any that dies, and restarts them gracefully on SIGHUP.

const cluster = require('node:cluster');

const fork = () => cluster.fork(JSON.parse(process.env.WORKER_ENV));

cluster.setupPrimary({ exec: process.argv[2] });
cluster.on('listening', () => console.error('listening'));
cluster.on('exit', () => fork());
for (let i = 0; i < 4; i++) fork();

process.on('SIGHUP', () => Object.values(cluster.workers).forEach((worker) => worker.disconnect()));
process.on('SIGTERM', () => {
  cluster.removeAllListeners('exit');
  cluster.disconnect();
});
