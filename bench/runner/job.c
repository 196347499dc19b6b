#include "runner/job.h"

#include <err.h>

#include "runner/arguments.h"
#include "runner/support.h"

struct job job_parse(int argc, char **argv)
{
    struct job job = {
        .subject = "",
        .keys = 1,
        .processes = 1,
        .policy = "",
        .held = 1,
        .own_record = "",
        .user_agent = "",
        .interval_us = 1,
        .burst = 1,
        .socket = "",
        .resource = "",
    };
    const struct field fields[] = {
        {"subject", .text = &job.subject},
        {"keys", .count = &job.keys},
        {"fill", .count = &job.fill},
        {"repeats", .count = &job.repeats},
        {"processes", .count = &job.processes},
        {"crowded", .flag = &job.crowded},
        {"own_keys", .flag = &job.own_keys},
        {"denied", .flag = &job.denied},
        {"policy", .text = &job.policy},
        {"syncs", .flag = &job.syncs},
        {"floods", .flag = &job.floods},
        {"refund", .flag = &job.refund},
        {"held", .count = &job.held},
        {"pause_us", .count = &job.pause_us},
        {"records", .count = &job.records},
        {"own_record", .text = &job.own_record},
        {"user_agent", .text = &job.user_agent},
        {"interval_us", .count = &job.interval_us},
        {"burst", .count = &job.burst},
        {"socket", .text = &job.socket},
        {"resource", .text = &job.resource},
        {"server_pid", .count = &job.server_pid},
        {0},
    };

    fields_parse(fields, "runner/job.h", argc, argv);
    if (job.keys == 0 || job.processes == 0 || job.interval_us == 0 || job.burst == 0)
        errx(EXIT_USAGE, "keys, processes, interval_us and burst must be at least 1");
    return job;
}
