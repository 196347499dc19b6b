/* ThreadSanitizer cannot see inside liburcu. This tells it what a grace period guarantees: that the
 * read-side sections which have ended come before whatever follows it.
 */
#include <sanitizer/tsan_interface.h>

#include "support/wrap.h"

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
