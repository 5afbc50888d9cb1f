/* Reading whole files, and writing them so that no one sees half of one. */
#ifndef CASTOR_BASE_FILE_H
#define CASTOR_BASE_FILE_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "castor/status.h"

typedef struct {
    const unsigned char *data; /* never NULL once loaded, and not terminated */
    size_t size;
    bool mapped;
} file_bytes;

/* Maps a regular file, or reads a pipe to its end. A path that cannot be read, or that holds more
 * than `limit` bytes, is CASTOR_INVALID. On failure *out holds nothing to unload. */
castor_status file_load(file_bytes *out, const char *path, size_t limit);

/* Wipes what was copied. Accepts a zeroed struct. */
void file_unload(file_bytes *self);

/* A file that is written under a hidden name beside its path, until it is committed. A path that
 * leads to a pipe or a device is written directly. */
typedef struct {
    FILE *stream;
    char *path, *hidden;
    char *buffer; /* the stream's, since stdio would not wipe its own */
} file_draft;

/* `mode` is reduced by the umask. On failure *out holds nothing to discard. */
castor_status file_draft_open(file_draft *out, const char *path, mode_t mode);

/* Flushes, syncs and closes the stream, and reports any write to it that failed. */
castor_status file_draft_finish(file_draft *self);

/* Finishes the draft if that is still to do, then puts it in place of whatever was at its path. */
castor_status file_draft_commit(file_draft *self);

/* Frees the draft, and removes its file unless it was committed. Accepts a zeroed struct. */
void file_draft_discard(file_draft *self);

/* Writes and syncs a new file, through no buffer. If anything is at `path`, even a dangling link,
 * that is CASTOR_INVALID. On failure no new file remains. */
castor_status file_create(const char *path, const void *data, size_t size, mode_t mode);

/* Makes a folder and any missing parents. It may exist already. */
castor_status file_make_folder(const char *path, mode_t mode);

/* The failure in errno, as "cannot VERB PATH: reason". A path that is at fault gives
 * CASTOR_INVALID; a full or failing disk gives CASTOR_IO. */
castor_status file_fail(const char *verb, const char *path);

#endif
