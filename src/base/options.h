/* Public structs of options start with their own size, so that they can grow. Their last field is
 * 8 bytes wide: one added in trailing padding would not change that size. */
#ifndef CASTOR_BASE_OPTIONS_H
#define CASTOR_BASE_OPTIONS_H

#include <stddef.h>

#include "castor/status.h"

/* Fills `out`, a struct of `size` bytes, from a caller's older or newer form of it, or from NULL.
 * Fields that the caller lacks are zero. Refuses a newer field that is set. */
castor_status options_read(void *out, size_t size, const void *given);

#endif
