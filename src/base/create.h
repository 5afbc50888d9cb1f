/* Writing a file that must not replace another, such as a key. */
#ifndef CASTOR_BASE_CREATE_H
#define CASTOR_BASE_CREATE_H

#include <sys/types.h>

#include "castor/status.h"

/* Writes and syncs a new file, through no buffer. If anything is at `path`, even a dangling link,
 * that is CASTOR_INVALID. On failure no new file remains. */
castor_status file_create(const char *path, const void *data, size_t size, mode_t mode);

#endif
