#include "check/tickets.h"
