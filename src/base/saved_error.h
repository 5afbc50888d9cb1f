/* Keeps a failure's message across clean-up that may set another, or takes it to another thread. */
#ifndef CASTOR_BASE_SAVED_ERROR_H
#define CASTOR_BASE_SAVED_ERROR_H

#include <stdio.h>

#include "base/status.h"

typedef struct {
    char text[ERROR_BYTES];
} saved_error;

static inline saved_error error_save(void) {
    saved_error saved;
    (void)snprintf(saved.text, sizeof saved.text, "%s", castor_error());
    return saved;
}

static inline void error_restore(const saved_error *saved) {
    error_set("%s", saved->text);
}

#endif
