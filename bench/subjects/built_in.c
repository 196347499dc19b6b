#include "subjects/built_in.h"

const struct subject *const subjects[] = {
    &floor_subject,    &library_subject, &mutex_subject, &nginx_subject,
    &requests_subject, &routes_subject,  &site_subject,  NULL,
};
