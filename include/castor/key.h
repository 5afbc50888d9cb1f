/* Keys, which name every daemon and user of a cluster. A private key lives in a file of one line
 * that only its owner may read. A public key is one line of base64, for the cluster file. */
#ifndef CASTOR_KEY_H
#define CASTOR_KEY_H

#include "castor/status.h"

/* The size of a public key's text, with its final NUL. */
enum { CASTOR_PUBLIC_KEY_TEXT = 45 };

/* Writes a new private key to `path` with mode 0600. Fails if the file exists. */
CASTOR_API castor_status castor_key_generate(char public_key[CASTOR_PUBLIC_KEY_TEXT],
                                             const char *path);

/* The public key of the private key at `path`. */
CASTOR_API castor_status castor_key_public(char public_key[CASTOR_PUBLIC_KEY_TEXT],
                                           const char *path);

#endif
