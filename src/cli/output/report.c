#include "cli/output/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli/output/wipe.h"

#define CLEAR_LINE "\r\033[K"

static bool quiet, progress_shown;

void report_be_quiet(void) {
    quiet = true;
}

bool report_is_quiet(void) {
    return quiet;
}

void *must(void *memory) {
    if (!memory) {
        fputs("castor: out of memory\n", stderr);
        _exit(1);
    }
    return memory;
}

/* Not vasprintf, which leaves copies in the blocks that it outgrows. */
char *format_list(const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    char *text = must(length < 0 ? NULL : malloc((size_t)length + 1));
    vsnprintf(text, (size_t)length + 1, format, again);
    va_end(again);
    return text;
}

char *format_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

char *make_printable(char *text) {
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) /* C1 controls, in UTF-8 */
            c[0] = c[1] = '?';
        if (*c < ' ' || *c == 0x7f)
            *c = '?';
    }
    return text;
}

void progress_clear(void) {
    if (progress_shown)
        fputs(CLEAR_LINE, stderr);
    progress_shown = false;
}

static void say(const char *before, const char *after, const char *format, va_list arguments) {
    char *text = format_list(format, arguments);
    fflush(stdout);
    progress_clear();
    fprintf(stderr, "%s%s%s", before, make_printable(text), after);
    wipe_and_free(text);
}

void complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say("castor: ", "\n", format, arguments);
    va_end(arguments);
}

void warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say("warning: ", "\n", format, arguments);
    va_end(arguments);
}

void note(const char *format, ...) {
    if (quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    say("", "\n", format, arguments);
    va_end(arguments);
}

void progress(const char *format, ...) {
    const char *terminal = getenv("TERM");
    if (quiet || !isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return;
    va_list arguments;
    va_start(arguments, format);
    say("", "", format, arguments);
    va_end(arguments);
    progress_shown = true;
}

/* Three significant digits, in the largest of `units` that keeps the amount at 1 or more. */
static short_text scaled_text(double amount, const char *const *units) {
    for (; units[1] && amount >= 999.5; units++)
        amount /= 1000;
    int decimals = amount < 9.995 ? 2 : amount < 99.95;
    short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", decimals, amount, *units);
    return out;
}

short_text bytes_text(uint64_t bytes) {
    if (bytes >= 1000)
        return scaled_text((double)bytes / 1000, (const char *[]){"kB", "MB", "GB", "TB", NULL});
    short_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64 " B", bytes);
    return out;
}

short_text seconds_text(double seconds) {
    return scaled_text(seconds * 1e6, (const char *[]){"us", "ms", "s", NULL});
}

short_text dims_text(const castor_shape *shape) {
    if (shape->rank < 0)
        return (short_text){"[...]"};
    short_text out = {"["};
    size_t used = 1;
    for (int i = 0; i < shape->rank; i++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used,
                                 shape->dims[i] < 0 ? "%s?" : "%s%" PRId64, i ? ", " : "",
                                 shape->dims[i]);
    out.text[used] = ']';
    return out;
}

json_t *text_json(const char *text) {
    json_t *string = text ? json_string(text) : json_null();
    if (string)
        return string;
    char *ascii = format_text("%s", text);
    for (char *c = ascii; *c; c++)
        if (*c & 0x80)
            *c = '?';
    string = must(json_string(ascii));
    wipe_and_free(ascii);
    return string;
}

const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

json_t *dims_json(const castor_shape *shape) {
    json_t *list = json_array();
    for (int i = 0; i < shape->rank; i++)
        json_array_append_new(list,
                              shape->dims[i] < 0 ? json_null() : json_integer(shape->dims[i]));
    return list;
}

void print_json(json_t *value) {
    progress_clear();
    json_dumpf(must(value), stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    putchar('\n');
    fflush(stdout);
    json_decref(value);
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
