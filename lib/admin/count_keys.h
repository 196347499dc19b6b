#include "engine/count_keys.h"
