#include "base/status.h"

#include <stdio.h>
#include <string.h>

static _Thread_local char message[ERROR_BYTES];

void error_set_list(const char *format, va_list arguments) {
    char text[ERROR_BYTES];
    vsnprintf(text, sizeof text, format, arguments);
    /* Names from files and peers end up on terminals and in logs, where they must stay text. */
    for (char *c = text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
    memcpy(message, text, strlen(text) + 1);
}

void error_set(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(format, arguments);
    va_end(arguments);
}

const char *castor_error(void) {
    return message;
}

const char *castor_version(void) {
    return CASTOR_VERSION;
}
