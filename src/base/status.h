/* Making and passing on failures. The message belongs to the calling thread, so a worker that
 * fails must copy castor_error() for whoever reports it. No message may hold a secret. */
#ifndef CASTOR_BASE_STATUS_H
#define CASTOR_BASE_STATUS_H

#include <stdarg.h>

#include "castor/status.h"

enum { ERROR_BYTES = 2048 };

/* Sets the message. The arguments may include castor_error(), to add context to it. */
void error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));
void error_set_list(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

/* Sets the message and yields `status`. A macro, so that analysers see which status it is. */
#define FAIL(status, ...) (error_set(__VA_ARGS__), (castor_status)(status))
#define FAIL_NO_MEMORY() FAIL(CASTOR_NO_MEMORY, "out of memory")

/* Returns from the calling function if `call` fails. */
#define TRY(call)                     \
    do {                              \
        castor_status tried = (call); \
        if (tried != CASTOR_OK)       \
            return tried;             \
    } while (0)

/* Returns from a public function whose `argument` is NULL. The second also clears *argument. */
#define REFUSE_NULL(argument) \
    TRY((argument) ? CASTOR_OK : FAIL(CASTOR_INVALID, "`" #argument "` is NULL"))
#define REFUSE_NULL_OUT(argument) \
    do {                          \
        REFUSE_NULL(argument);    \
        *(argument) = NULL;       \
    } while (0)

#endif
