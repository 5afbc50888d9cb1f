/* The key stream, from OpenSSL's ChaCha20. Its 16-byte IV is the original cipher's 64-bit block
 * counter and then its 64-bit nonce. */
#include <endian.h>
#include <sodium.h>

#include "kernels/cpu/internal.h"

/* OpenSSL only XORs, so it is fed zeros: few enough to stay in the first-level cache. */
enum { PIECE_BYTES = 8 << 10, GRAIN_PIECES = 32, OPENSSL_STACK_BYTES = 2 << 10 };

typedef struct {
    cpu_backend *cpu;
    uint8_t *out;
    size_t bytes;
    const uint8_t *seed;
    uint64_t stream, offset;
} prg_task;

static bool generate(EVP_CIPHER_CTX *cipher, uint8_t *out, size_t bytes) {
    static const uint8_t zeros[PIECE_BYTES];
    int written = 0;
    for (size_t done = 0; done < bytes; done += PIECE_BYTES)
        if (!EVP_EncryptUpdate(cipher, out + done, &written, zeros,
                               (int)MIN(PIECE_BYTES, bytes - done)))
            return false;
    return true;
}

static void fill_pieces(const void *context, size_t first, size_t end, size_t slot) {
    const prg_task *task = context;
    EVP_CIPHER_CTX *cipher = task->cpu->slots[slot].cipher;
    size_t start = first * PIECE_BYTES, stop = MIN(end * PIECE_BYTES, task->bytes);
    uint64_t position = task->offset + start;
    uint64_t iv[2] = {htole64(position / PRG_BLOCK_BYTES), htole64(task->stream)};
    uint8_t skipped[PRG_BLOCK_BYTES];
    if (!EVP_EncryptInit_ex(cipher, NULL, NULL, task->seed, (const uint8_t *)iv) ||
        !generate(cipher, skipped, position % PRG_BLOCK_BYTES) ||
        !generate(cipher, task->out + start, stop - start))
        task->cpu->failed = true;
    sodium_memzero(skipped, sizeof skipped);
    /* Without AVX-512, OpenSSL leaves the seed on the stack. */
    sodium_stackzero(OPENSSL_STACK_BYTES);
}

bool cpu_prg_forget(EVP_CIPHER_CTX *cipher) {
    static const uint8_t no_seed[SEED_BYTES];
    uint8_t first = 0;
    return EVP_EncryptInit_ex(cipher, NULL, NULL, no_seed, no_seed) && generate(cipher, &first, 1);
}

void cpu_prg(backend *self, void *out, size_t bytes, const uint8_t seed[SEED_BYTES],
             uint64_t stream, uint64_t offset) {
    prg_task task = {cpu_of(self), out, bytes, seed, stream, offset};
    pool_for(ceil_div(bytes, PIECE_BYTES), GRAIN_PIECES, fill_pieces, &task);
}
