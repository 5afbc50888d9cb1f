/* ChaCha20's key stream, one block to a thread. */
#include <sodium/utils.h>
#include <string.h>

#include "kernels/cuda/launch.cuh"

enum { BLOCK_WORDS = PRG_BLOCK_BYTES / 8 };

struct chacha_key {
    uint32_t words[SEED_BYTES / 4];
};

static __device__ inline void mix(uint32_t &sum, uint32_t term, uint32_t &rotated, int bits) {
    sum += term;
    rotated ^= sum;
    rotated = rotated << bits | rotated >> (32 - bits);
}

static __device__ inline void quarter_round(uint32_t &a, uint32_t &b, uint32_t &c, uint32_t &d) {
    mix(a, b, d, 16);
    mix(c, d, b, 12);
    mix(a, b, d, 8);
    mix(c, d, b, 7);
}

static __device__ inline void chacha_block(uint64_t out[BLOCK_WORDS], const chacha_key &key,
                                           uint64_t nonce, uint64_t counter) {
    uint32_t start[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    for (int i = 0; i < 8; i++)
        start[4 + i] = key.words[i];
    start[12] = (uint32_t)counter;
    start[13] = (uint32_t)(counter >> 32);
    start[14] = (uint32_t)nonce;
    start[15] = (uint32_t)(nonce >> 32);

    uint32_t x[16];
    for (int i = 0; i < 16; i++)
        x[i] = start[i];
    for (int round = 0; round < 20; round += 2) {
        for (int i = 0; i < 4; i++)
            quarter_round(x[i], x[4 + i], x[8 + i], x[12 + i]);
        for (int i = 0; i < 4; i++)
            quarter_round(x[i], x[4 + (i + 1) % 4], x[8 + (i + 2) % 4], x[12 + (i + 3) % 4]);
    }
    for (int i = 0; i < 16; i += 2)
        out[i / 2] = (x[i] + start[i]) | (uint64_t)(x[i + 1] + start[i + 1]) << 32;
}

/* The output starts `skipped` words into block `first_block`. The threads' blocks meet in shared
 * memory, so that neighbouring threads store neighbouring words. A spare word after each block
 * spreads them over its banks. */
static __global__ void prg(int64_t blocks, uint64_t *out, int64_t words, chacha_key key,
                           uint64_t nonce, uint64_t first_block, int64_t skipped) {
    __shared__ uint64_t made[BLOCK_THREADS][BLOCK_WORDS + 1];
    int64_t block = thread_item();
    if (block < blocks)
        chacha_block(made[threadIdx.x], key, nonce, first_block + block);
    __syncthreads();
    int64_t first = (block - threadIdx.x) * BLOCK_WORDS - skipped;
    for (unsigned i = 0; i < BLOCK_WORDS; i++) {
        unsigned word = i * BLOCK_THREADS + threadIdx.x;
        if (first + word >= 0 && first + word < words)
            out[first + word] = made[word / BLOCK_WORDS][word % BLOCK_WORDS];
    }
}

void cuda_prg(backend *self, void *out, size_t bytes, const uint8_t host_seed[SEED_BYTES],
              uint64_t stream, uint64_t offset) {
    if (bytes == 0)
        return;
    chacha_key key;
    memcpy(key.words, host_seed, SEED_BYTES);
    int64_t words = (int64_t)(bytes / 8), skipped = (int64_t)(offset / 8 % BLOCK_WORDS);
    launch(self, prg, ceil_div(skipped + words, BLOCK_WORDS), (uint64_t *)out, words, key, stream,
           offset / PRG_BLOCK_BYTES, skipped);
    sodium_memzero(&key, sizeof key);
}
