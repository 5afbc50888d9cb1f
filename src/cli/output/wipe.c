#include "cli/output/wipe.h"

#include <jansson.h>
#include <malloc.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Far deeper than printing goes. */
enum { STACK_BYTES = 128 << 10 };

static char output_buffer[BUFSIZ];

void wipe_and_free(void *memory) {
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

void wipe_prepare(void) {
    json_set_alloc_funcs(malloc, wipe_and_free);
    setvbuf(stdout, output_buffer, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF, sizeof output_buffer);
}

void wipe_finish(void) {
    char stack[STACK_BYTES];
    __fpurge(stdout); /* what could not be written must not go out as zeros */
    explicit_bzero(output_buffer, sizeof output_buffer);
    explicit_bzero(stack, sizeof stack);
}
