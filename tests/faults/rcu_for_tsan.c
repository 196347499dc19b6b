/* ThreadSanitizer cannot see inside liburcu. These wrappers tell it that finished read-side
 * sections happen before whatever follows a grace period. */
#include <sanitizer/tsan_interface.h>

#include "support/link_wrap.h"

static char grace_period;

WRAP(void, urcu_bp_read_unlock, void)
{
    __tsan_release(&grace_period);
    real_urcu_bp_read_unlock();
}

WRAP(void, urcu_bp_synchronize_rcu, void)
{
    real_urcu_bp_synchronize_rcu();
    __tsan_acquire(&grace_period);
}
