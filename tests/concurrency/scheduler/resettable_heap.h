/* A heap for the library that can be saved and restored between schedules. Reconfiguration changes
 * each caller's private memory, and a killed caller frees nothing. */
#pragma once

void heap_save(void);
void heap_restore(void);

/* Call it once every map is closed. */
void heap_empty(void);
