/* Outputs pass through jansson, stdio and the stack on their way out, and none of those wipes. */
#ifndef CASTOR_CLI_OUTPUT_WIPE_H
#define CASTOR_CLI_OUTPUT_WIPE_H

/* For any block from malloc that may hold an output. Accepts NULL. */
void wipe_and_free(void *memory);

/* Comes before any use of jansson or of standard output. */
void wipe_prepare(void);

/* Comes after the last flush of standard output. */
void wipe_finish(void);

#endif
