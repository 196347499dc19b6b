/* The library's heap, which can be wound back. A change of policies alters each caller's own
 * memory, and a killed caller frees nothing.
 */
#pragma once

void heap_save(void);
void heap_restore(void);

/* Call it once every map is closed. */
void heap_empty(void);
