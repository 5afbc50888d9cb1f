/* The file in which one daemon keeps its part of one upload. docs/formats.md gives the layout. */
#ifndef CASTOR_STORE_MODEL_FILE_H
#define CASTOR_STORE_MODEL_FILE_H

#include <sodium.h>

#include "castor/client.h"
#include "runtime/weights.h"

enum {
    MODEL_FILE_VERSION = 2,
    UPLOAD_ID_BYTES = 16,
    OWNER_KEY_BYTES = 32,
    MAX_GRAPH_BYTES = 64 << 20,
    MAX_WEIGHTS = 1 << 20,
    PIECE_WORDS = 1 << 17, /* weights and shares pass through host memory this much at a time */
};
#define MAX_PARAMETERS ((uint64_t)1 << 36)

/* Stored as it is, so it has no padding. */
typedef struct {
    uint8_t id[UPLOAD_ID_BYTES];
    uint8_t owner[OWNER_KEY_BYTES];
    char name[CASTOR_MAX_NAME + 8];
    int64_t stored_at;
    int32_t role, parties; /* whose part this is */
    uint32_t public_weights;
    uint32_t weight_count;
    uint64_t parameters;  /* words in all the weights together */
    uint64_t graph_bytes; /* 0 for the dealer */
} manifest;

/* All that is public of an upload. */
typedef struct {
    manifest manifest;
    int64_t *counts; /* words in each weight */
    uint8_t *graph;
    uint8_t *sided; /* by weight: 1 if it is in sided form. NULL in version 1, which has none. */
} upload_header;

castor_status model_name_check(const char *name);

/* The same, but leaves castor_error() as it was. */
bool model_name_is_valid(const char *name);

/* Checks the manifest, and makes room for the arrays. Free them even on failure. */
castor_status upload_header_allocate(upload_header *self);
void upload_header_free(upload_header *self);

/* Refuses what is malformed or past the limits. */
castor_status upload_header_check(const upload_header *self);

/* What an upload's id is made of: a hash of the owner's nonce and the graph, of the nonce's length.
 * So no owner can put another graph or policy under an id that users have agreed to. */
void upload_header_bind(uint8_t *out, const upload_header *self, const uint8_t *nonce,
                        size_t bytes);

/* Points at `self` and at `seeds`, which may be NULL if only sizes are wanted. */
weight_layout upload_header_layout(const upload_header *self, const uint8_t (*seeds)[SEED_BYTES]);

/* The size of the seeds and masked weights, and of the whole file. */
uint64_t upload_header_secret_bytes(const upload_header *self);
uint64_t model_file_bytes(const upload_header *self);

/* A place in an open model file, and the checksum of its section so far. Borrows `file`. */
typedef struct {
    crypto_generichash_state checksum;
    int file;
    uint64_t offset;
} model_file_cursor;

/* Writes the header. The secrets follow through model_file_write, seeds first, then
 * model_file_seal. */
castor_status model_file_begin(model_file_cursor *out, int file, const upload_header *self);
castor_status model_file_write(model_file_cursor *self, const void *data, size_t bytes);
castor_status model_file_seal(model_file_cursor *self);

/* These fail with CASTOR_IO if the section that they read is damaged. */
castor_status model_file_read_manifest(manifest *out, int file);
castor_status model_file_read_header(upload_header *out, int file);
castor_status model_file_read_weights(weight_set **out, backend *device, int file,
                                      const upload_header *self);

/* Reads all of the file, and keeps nothing. */
castor_status model_file_verify(int file);

/* Makes a weight set from the secrets of an upload, which `read` gives in order. */
typedef castor_status secret_reader(void *context, void *data, size_t bytes);
castor_status weights_stream(weight_set **out, backend *device, const upload_header *self,
                             secret_reader *read, void *context);

#endif
