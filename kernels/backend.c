#include "kernels/backend.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cuda/cuda.h"

enum { INDEX_DIGITS = 4 };

static castor_status open_auto(backend **out) {
    int count = 0;
    if (cuda_device_count(&count) == CASTOR_OK)
        for (int index = 0; index < count; index++)
            if (cuda_backend_open(out, index) == CASTOR_OK)
                return CASTOR_OK;
    return cpu_backend_open(out, NULL);
}

/* What follows `prefix` in `text`, or NULL if it starts otherwise. */
static const char *after(const char *prefix, const char *text) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool is_index(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= INDEX_DIGITS && !text[digits];
}

castor_status backend_open(backend **out, const char *name) {
    *out = NULL;
    if (strcmp(name, "auto") == 0)
        return open_auto(out);
    if (strcmp(name, "cpu") == 0 || after("cpu:", name))
        return cpu_backend_open(out, after("cpu:", name));
    const char *index = strcmp(name, "cuda") == 0 ? "0" : after("cuda:", name);
    if (index && is_index(index))
        return cuda_backend_open(out, (int)strtol(index, NULL, 10));
    return FAIL(CASTOR_INVALID, "unknown device '%.40s': expected cpu, cuda, cuda:N or auto", name);
}

castor_status backend_wipe(backend *self) {
    self->ops->wipe(self);
    return self->ops->sync(self);
}

void backend_close(backend *self) {
    if (self)
        self->ops->close(self);
}

bool backend_report_fallback(backend *self, bool first, const char *format, ...) {
    if (!self->fallbacks.hear)
        return false;
    char text[FALLBACK_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    self->fallbacks.hear(self->fallbacks.context, text, first);
    return true;
}
