/* How commands talk to people. Functions in src/cli that can fail return an exit status, and have
 * printed the reason if it is not 0. */
#ifndef CASTOR_CLI_OUTPUT_REPORT_H
#define CASTOR_CLI_OUTPUT_REPORT_H

#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#include "castor/array.h"

#define PRINTF_LIKE(place) __attribute__((format(printf, place, (place) + 1)))

enum { EXIT_BAD_CALL = 2 };

/* Returns from the calling function if `call` gives an exit status other than 0. */
#define STEP(call)            \
    do {                      \
        int stepped = (call); \
        if (stepped != 0)     \
            return stepped;   \
    } while (0)

/* Prints "castor: " and one line. The macros yield the exit status, where analysers can see it. */
void complain(const char *format, ...) PRINTF_LIKE(1);
#define refuse(...) (complain(__VA_ARGS__), EXIT_BAD_CALL)
#define give_up(...) (complain(__VA_ARGS__), 1)

static inline int exit_status(castor_status failure) {
    return failure == CASTOR_INVALID ? EXIT_BAD_CALL : 1;
}

/* The exit status for a result of the library, whose message it prints. */
static inline int checked(castor_status status) {
    if (status == CASTOR_OK)
        return 0;
    complain("%s", castor_error());
    return exit_status(status);
}

/* A line on standard error, unless --quiet. */
void note(const char *format, ...) PRINTF_LIKE(1);

/* The same, even with --quiet: for an answer that may be wrong. */
void warning(const char *format, ...) PRINTF_LIKE(1);

/* A line that the next output replaces. Only on a terminal, and not with --quiet. */
void progress(const char *format, ...) PRINTF_LIKE(1);
void progress_clear(void);

void report_be_quiet(void);
bool report_is_quiet(void);

/* Ends the program if an allocation has failed. */
void *must(void *memory) __attribute__((returns_nonnull));

/* The caller frees the result. */
char *format_text(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
char *format_list(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0), returns_nonnull));

/* Replaces control characters, so that text from a file or a peer cannot steer the terminal. */
char *make_printable(char *text);

/* For use as bytes_text(n).text in a call: "1.25 MB", "31.0 ms", "[?, 3, 224, 224]". */
typedef struct {
    char text[22 * CASTOR_MAX_RANK + 3];
} short_text;
short_text bytes_text(uint64_t bytes);
short_text seconds_text(double seconds);
short_text dims_text(const castor_shape *shape);

/* null for NULL. If the text is not UTF-8, each byte outside ASCII becomes '?'. */
json_t *text_json(const char *text);

/* The string that an object has under `key`, or "". */
const char *text_at(const json_t *object, const char *key);

/* A list of sizes, with null for a free axis. */
json_t *dims_json(const castor_shape *shape);

/* Prints one line on standard output, and frees the value. */
void print_json(json_t *value);

/* Seconds on a clock that never goes back. */
double seconds_now(void);

#endif
