/* What every file of the module needs of Apache, whose other headers rely on httpd.h. */
#pragma once

#include <httpd.h>

#include <apr_strings.h>
#include <http_config.h>
#include <http_core.h>
#include <http_log.h>
#include <http_main.h>
#include <http_protocol.h>
#include <http_request.h>

#include <ratemap.h>

__attribute__((visibility("default"))) extern module ratemap_module;

APLOG_USE_MODULE(ratemap);
