/* A bounded queue of log lines, which any thread may write. It is guarded by rcu_writer_lock, so a
 * fork cannot copy it in the middle of a change. */
#pragma once

#include <ratemap.h>

/* A line of level RATEMAP_LOG_ERROR is queued only once in each process. */
void log_queue_push(ratemap_log_queue *log, ratemap_log_level level, const char *message);
