/* The subjects that need no library beyond ratemap's own. */
#pragma once

#include "runner/subject.h"

extern const struct subject floor_subject, library_subject, mutex_subject, nginx_subject,
    requests_subject, routes_subject, site_subject;
