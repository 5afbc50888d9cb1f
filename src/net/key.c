#include "net/key.h"

#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/status.h"

/* The label keeps a private key from passing for a public one, and gives the file a version. */
#define LABEL "castor-private-key-"
#define HEADING LABEL "1 "

enum { HEADING_BYTES = sizeof HEADING - 1, MAX_FILE_BYTES = 1024 };

static bool decode(uint8_t key[KEY_BYTES], const char *text, size_t length) {
    size_t decoded = 0;
    return sodium_base642bin(key, KEY_BYTES, text, length, "\r\n", &decoded, NULL,
                             sodium_base64_VARIANT_ORIGINAL) == 0 &&
           decoded == KEY_BYTES;
}

static castor_status start_sodium(void) {
    return sodium_init() < 0 ? FAIL(CASTOR_IO, "cannot start libsodium") : CASTOR_OK;
}

castor_status key_generate(key_pair *out) {
    TRY(start_sodium());
    randombytes_buf(out->secret_key, KEY_BYTES);
    crypto_scalarmult_base(out->public_key, out->secret_key);
    return CASTOR_OK;
}

static castor_status parse(key_pair *out, const char *text, size_t length, const char *path) {
    if (length < HEADING_BYTES || memcmp(text, LABEL, strlen(LABEL)) != 0)
        return FAIL(CASTOR_INVALID, "%s is not a private key; castor keygen makes one", path);
    if (memcmp(text, HEADING, HEADING_BYTES) != 0)
        return FAIL(CASTOR_INVALID, "%s is a key of another version of castor", path);
    if (!decode(out->secret_key, text + HEADING_BYTES, length - HEADING_BYTES)) {
        key_wipe(out);
        return FAIL(CASTOR_INVALID, "the key in %s is damaged", path);
    }
    crypto_scalarmult_base(out->public_key, out->secret_key);
    return CASTOR_OK;
}

castor_status key_load(key_pair *out, const char *path) {
    TRY(start_sodium());
    struct stat about;
    if (stat(path, &about) != 0)
        return file_fail("read", path);
    if (S_ISREG(about.st_mode) && (about.st_mode & (S_IRWXG | S_IRWXO)))
        return FAIL(CASTOR_INVALID,
                    "the key file %s is open to other users (permissions %04o); chmod it to 0600",
                    path, about.st_mode & ALLPERMS);
    file_bytes file;
    TRY(file_load(&file, path, MAX_FILE_BYTES));
    castor_status status = parse(out, (const char *)file.data, file.size, path);
    file_unload(&file);
    return status;
}

castor_status key_save(const key_pair *self, const char *path) {
    char line[HEADING_BYTES + CASTOR_PUBLIC_KEY_TEXT] = HEADING;
    key_to_text(line + HEADING_BYTES, self->secret_key);
    line[sizeof line - 1] = '\n';
    castor_status status = file_create(path, line, sizeof line, S_IRUSR | S_IWUSR);
    sodium_memzero(line, sizeof line);
    return status;
}

void key_wipe(key_pair *self) {
    sodium_memzero(self, sizeof *self);
}

void key_to_text(char text[CASTOR_PUBLIC_KEY_TEXT], const uint8_t public_key[KEY_BYTES]) {
    sodium_bin2base64(text, CASTOR_PUBLIC_KEY_TEXT, public_key, KEY_BYTES,
                      sodium_base64_VARIANT_ORIGINAL);
}

bool key_from_text(uint8_t public_key[KEY_BYTES], const char *text) {
    /* X25519 ignores the top bit, which would give one key two spellings. Multiplying fails for the
     * few points of low order, which anyone could claim to hold. */
    const uint8_t any_scalar[KEY_BYTES] = {1};
    uint8_t product[KEY_BYTES];
    return start_sodium() == CASTOR_OK && decode(public_key, text, strlen(text)) &&
           public_key[KEY_BYTES - 1] < 0x80 &&
           crypto_scalarmult(product, any_scalar, public_key) == 0;
}

castor_status castor_key_generate(char public_key[CASTOR_PUBLIC_KEY_TEXT], const char *path) {
    key_pair key;
    TRY(key_generate(&key));
    key_to_text(public_key, key.public_key);
    castor_status status = key_save(&key, path);
    key_wipe(&key);
    return status;
}

castor_status castor_key_public(char public_key[CASTOR_PUBLIC_KEY_TEXT], const char *path) {
    key_pair key;
    TRY(key_load(&key, path));
    key_to_text(public_key, key.public_key);
    key_wipe(&key);
    return CASTOR_OK;
}
