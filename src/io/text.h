/* Text as files hold it. Inside castor it is UTF-8. */
#ifndef CASTOR_IO_TEXT_H
#define CASTOR_IO_TEXT_H

#include <stdint.h>

#include "base/file.h"

/* Replaces the contents by their UTF-8, unless they are that already. *encoding gets the name of
 * the one that they had, or NULL. Refuses what is not text. */
castor_status text_to_utf8(file_bytes *file, const char **encoding);

/* The length of the byte-order mark that UTF-8 text starts with, if any. */
size_t text_mark_length(const unsigned char *bytes, size_t size);

/* Takes one code point from terminated text, whose end has not been reached. */
uint32_t utf8_next(const char **text);

/* Returns the number of code points, and stores them unless `out` is NULL. */
size_t utf8_decode(double *out, const char *text);

/* Narrows a text to leave out the spaces at its ends, and returns its length. */
size_t text_trim(const char **text, size_t length);

#endif
