/* X25519 keys and their files. */
#ifndef CASTOR_NET_KEY_H
#define CASTOR_NET_KEY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "castor/key.h"

enum { KEY_BYTES = 32 };

/* Its holder calls key_wipe when done with it. */
typedef struct {
    uint8_t secret_key[KEY_BYTES], public_key[KEY_BYTES];
} key_pair;

castor_status key_generate(key_pair *out);

/* Refuses a file that its group or others may read or write. */
castor_status key_load(key_pair *out, const char *path);

/* Creates `path` with mode 0600. Fails if it exists. */
castor_status key_save(const key_pair *self, const char *path);

void key_wipe(key_pair *self);

void key_to_text(char text[CASTOR_PUBLIC_KEY_TEXT], const uint8_t public_key[KEY_BYTES]);

/* False unless `text` is the base64 of a usable public key. */
bool key_from_text(uint8_t public_key[KEY_BYTES], const char *text);

#endif
