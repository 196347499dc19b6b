'use strict';
// This form of export lets an ES module import the name too.

exports.Limiter = require('./limiter.js').Limiter;
