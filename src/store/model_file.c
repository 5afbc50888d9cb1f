#include "store/model_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/status.h"
#include "base/util.h"
#include "net/transport.h"
#include "protocol/product.h"

enum { CHECKSUM_BYTES = 32, SECTIONS = 3 };

typedef struct {
    char magic[12];
    uint32_t version;
} preamble;

static const preamble current = {"castor model", MODEL_FILE_VERSION};
enum { HEADER_OFFSET = sizeof(preamble) + sizeof(manifest) + CHECKSUM_BYTES };

_Static_assert(sizeof(manifest) == 160, "the manifest is a stored format");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files hold little-endian numbers");

bool model_name_is_valid(const char *name) {
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";
    size_t length = strnlen(name, CASTOR_MAX_NAME + 1);
    return length <= CASTOR_MAX_NAME && strspn(name, allowed) == length &&
           isalnum((unsigned char)name[0]) &&
           (length < 5 || strcasecmp(name + length - 5, ".onnx") != 0);
}

castor_status model_name_check(const char *name) {
    REFUSE_NULL(name);
    if (model_name_is_valid(name))
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID,
                "a model's name is 1 to %d letters, digits, dots, hyphens and underscores, starts "
                "with a letter or a digit, and does not end in .onnx",
                CASTOR_MAX_NAME);
}

static castor_status manifest_check(const manifest *self) {
    if (!memchr(self->name, 0, sizeof self->name))
        return FAIL(CASTOR_INVALID, "the model's name has no end");
    TRY(model_name_check(self->name));
    if (self->parties < MIN_PARTIES || self->parties > MAX_PARTIES || self->role < ROLE_DEALER ||
        self->role >= self->parties)
        return FAIL(CASTOR_INVALID, "the model is for a role that no cluster has");
    if (self->graph_bytes > MAX_GRAPH_BYTES)
        return FAIL(CASTOR_INVALID, "the model's public graph is over %d MiB",
                    MAX_GRAPH_BYTES >> 20);
    if (self->weight_count > MAX_WEIGHTS || self->parameters > MAX_PARAMETERS)
        return FAIL(CASTOR_INVALID, "the model has over 2^20 weights or 2^36 parameters");
    return CASTOR_OK;
}

castor_status upload_header_allocate(upload_header *self) {
    TRY(manifest_check(&self->manifest));
    self->counts = malloc((self->manifest.weight_count + 1) * sizeof *self->counts);
    self->graph = malloc(self->manifest.graph_bytes + 1);
    self->sided = calloc(self->manifest.weight_count + 1, 1);
    return self->counts && self->graph && self->sided ? CASTOR_OK : FAIL_NO_MEMORY();
}

void upload_header_bind(uint8_t *out, const upload_header *self, const uint8_t *nonce,
                        size_t bytes) {
    crypto_generichash(out, bytes, self->graph, self->manifest.graph_bytes, nonce, bytes);
}

castor_status upload_header_check(const upload_header *self) {
    TRY(manifest_check(&self->manifest));
    uint64_t parameters = 0;
    for (size_t i = 0; i < self->manifest.weight_count; i++) {
        if (self->counts[i] < 0 || self->counts[i] > CASTOR_MAX_ELEMENTS)
            return FAIL(CASTOR_INVALID, "weight %zu has an impossible size", i);
        parameters += (uint64_t)self->counts[i];
    }
    if (parameters != self->manifest.parameters)
        return FAIL(CASTOR_INVALID, "the sizes of the weights do not add up");
    return CASTOR_OK;
}

weight_layout upload_header_layout(const upload_header *self, const uint8_t (*seeds)[SEED_BYTES]) {
    const manifest *about = &self->manifest;
    bool dealer = about->role == ROLE_DEALER;
    int masks = dealer ? about->parties : 1;
    return (weight_layout){.counts = self->counts,
                           .weight_count = about->weight_count,
                           .has_values = !dealer,
                           .seeds = seeds,
                           .seed_count = about->public_weights ? 0 : masks,
                           .sided = has_sides(about->parties) ? self->sided : NULL};
}

static size_t sided_bytes(const upload_header *self) {
    return self->sided ? self->manifest.weight_count : 0;
}

static uint64_t upload_header_bytes(const upload_header *self) {
    return self->manifest.weight_count * sizeof(int64_t) + self->manifest.graph_bytes +
           sided_bytes(self);
}

uint64_t upload_header_secret_bytes(const upload_header *self) {
    weight_layout layout = upload_header_layout(self, NULL);
    uint64_t words = layout.has_values ? self->manifest.parameters : 0;
    return (uint64_t)layout.seed_count * SEED_BYTES + words * sizeof(uint64_t);
}

uint64_t model_file_bytes(const upload_header *self) {
    return sizeof(preamble) + sizeof(manifest) + upload_header_bytes(self) +
           upload_header_secret_bytes(self) + (uint64_t)SECTIONS * CHECKSUM_BYTES;
}

static void cursor_start(model_file_cursor *self, int file, uint64_t offset) {
    self->file = file;
    self->offset = offset;
    crypto_generichash_init(&self->checksum, NULL, 0, CHECKSUM_BYTES);
}

castor_status model_file_write(model_file_cursor *self, const void *data, size_t bytes) {
    crypto_generichash_update(&self->checksum, data, bytes);
    for (size_t done = 0; done < bytes;) {
        ssize_t count =
            pwrite(self->file, (const char *)data + done, bytes - done, (off_t)self->offset);
        if (count < 0)
            return FAIL(CASTOR_IO, "cannot write to the model store: %s", strerror(errno));
        done += (size_t)count;
        self->offset += (uint64_t)count;
    }
    return CASTOR_OK;
}

static void cursor_sum(uint8_t sum[CHECKSUM_BYTES], model_file_cursor *self) {
    crypto_generichash_final(&self->checksum, sum, CHECKSUM_BYTES);
    cursor_start(self, self->file, self->offset);
}

castor_status model_file_seal(model_file_cursor *self) {
    uint8_t sum[CHECKSUM_BYTES];
    cursor_sum(sum, self);
    TRY(model_file_write(self, sum, sizeof sum));
    cursor_start(self, self->file, self->offset);
    return CASTOR_OK;
}

castor_status model_file_begin(model_file_cursor *out, int file, const upload_header *self) {
    cursor_start(out, file, 0);
    preamble written = current;
    written.version = self->sided ? MODEL_FILE_VERSION : 1;
    TRY(model_file_write(out, &written, sizeof written));
    TRY(model_file_write(out, &self->manifest, sizeof self->manifest));
    TRY(model_file_seal(out));
    TRY(model_file_write(out, self->counts, self->manifest.weight_count * sizeof *self->counts));
    TRY(model_file_write(out, self->graph, self->manifest.graph_bytes));
    TRY(model_file_write(out, self->sided, sided_bytes(self)));
    return model_file_seal(out);
}

static castor_status cursor_read(void *context, void *data, size_t bytes) {
    model_file_cursor *self = context;
    for (size_t done = 0; done < bytes;) {
        ssize_t count = pread(self->file, (char *)data + done, bytes - done, (off_t)self->offset);
        if (count <= 0)
            return FAIL(CASTOR_IO, "%s", count ? strerror(errno) : "the file is cut short");
        done += (size_t)count;
        self->offset += (uint64_t)count;
    }
    crypto_generichash_update(&self->checksum, data, bytes);
    return CASTOR_OK;
}

static castor_status cursor_verify(model_file_cursor *self) {
    uint8_t found[CHECKSUM_BYTES], stored[CHECKSUM_BYTES];
    cursor_sum(found, self);
    TRY(cursor_read(self, stored, sizeof stored));
    if (memcmp(found, stored, sizeof found) != 0)
        return FAIL(CASTOR_IO, "a checksum is wrong");
    return CASTOR_OK;
}

static castor_status read_manifest(manifest *out, uint32_t *version, int file) {
    model_file_cursor cursor;
    preamble found;
    cursor_start(&cursor, file, 0);
    TRY(cursor_read(&cursor, &found, sizeof found));
    if (memcmp(found.magic, current.magic, sizeof found.magic) != 0)
        return FAIL(CASTOR_IO, "it is not a castor model file");
    if (found.version < 1 || found.version > MODEL_FILE_VERSION)
        return FAIL(CASTOR_IO, "it has format version %u, and this castor reads 1 to %d",
                    found.version, MODEL_FILE_VERSION);
    *version = found.version;
    TRY(cursor_read(&cursor, out, sizeof *out));
    TRY(cursor_verify(&cursor));
    return manifest_check(out) == CASTOR_OK ? CASTOR_OK : CASTOR_IO;
}

castor_status model_file_read_manifest(manifest *out, int file) {
    return read_manifest(out, &(uint32_t){0}, file);
}

static castor_status read_header(upload_header *out, int file) {
    uint32_t version = 0;
    TRY(read_manifest(&out->manifest, &version, file));
    TRY(upload_header_allocate(out));
    if (version == 1) {
        free(out->sided);
        out->sided = NULL;
    }
    model_file_cursor cursor;
    cursor_start(&cursor, file, HEADER_OFFSET);
    TRY(cursor_read(&cursor, out->counts, out->manifest.weight_count * sizeof *out->counts));
    TRY(cursor_read(&cursor, out->graph, out->manifest.graph_bytes));
    TRY(cursor_read(&cursor, out->sided, sided_bytes(out)));
    TRY(cursor_verify(&cursor));
    return upload_header_check(out) == CASTOR_OK ? CASTOR_OK : CASTOR_IO;
}

castor_status model_file_read_header(upload_header *out, int file) {
    *out = (upload_header){0};
    castor_status status = read_header(out, file);
    if (status != CASTOR_OK)
        upload_header_free(out);
    return status;
}

void upload_header_free(upload_header *self) {
    free(self->counts);
    free(self->graph);
    free(self->sided);
    *self = (upload_header){0};
}

static castor_status stream_values(weight_set *set, uint64_t *piece, backend *device,
                                   const upload_header *self, secret_reader *read, void *context) {
    for (size_t index = 0; index < self->manifest.weight_count; index++) {
        size_t total = (size_t)self->counts[index];
        for (size_t first = 0; first < total; first += PIECE_WORDS) {
            size_t count = MIN(total - first, PIECE_WORDS);
            TRY(read(context, piece, count * sizeof *piece));
            TRY(weight_set_write(set, device, index, first, piece, count));
        }
    }
    return CASTOR_OK;
}

castor_status weights_stream(weight_set **out, backend *device, const upload_header *self,
                             secret_reader *read, void *context) {
    uint8_t seeds[MAX_PARTIES][SEED_BYTES];
    weight_layout layout = upload_header_layout(self, (const uint8_t(*)[SEED_BYTES])seeds);
    size_t piece_bytes = (MIN(self->manifest.parameters, PIECE_WORDS) + 1) * sizeof(uint64_t);
    uint64_t *piece = malloc(piece_bytes);
    *out = NULL;
    if (!piece)
        return FAIL_NO_MEMORY();
    castor_status status = read(context, seeds, (size_t)layout.seed_count * SEED_BYTES);
    if (status == CASTOR_OK)
        status = weight_set_create(out, device, &layout);
    if (status == CASTOR_OK && layout.has_values)
        status = stream_values(*out, piece, device, self, read, context);
    if (status == CASTOR_OK)
        status = device->ops->sync(device);
    sodium_memzero(seeds, sizeof seeds);
    sodium_memzero(piece, piece_bytes);
    free(piece);
    if (status != CASTOR_OK) {
        weight_set_free(*out, device);
        *out = NULL;
    }
    return status;
}

castor_status model_file_read_weights(weight_set **out, backend *device, int file,
                                      const upload_header *self) {
    model_file_cursor cursor;
    cursor_start(&cursor, file, HEADER_OFFSET + upload_header_bytes(self) + CHECKSUM_BYTES);
    castor_status status = weights_stream(out, device, self, cursor_read, &cursor);
    if (status == CASTOR_OK)
        status = cursor_verify(&cursor);
    sodium_memzero(&cursor, sizeof cursor);
    if (status != CASTOR_OK) {
        weight_set_free(*out, device);
        *out = NULL;
    }
    return status;
}

static castor_status verify_secrets(model_file_cursor *cursor, void *piece, uint64_t left) {
    for (size_t bytes = 0; left > 0; left -= bytes) {
        bytes = MIN(left, PIECE_WORDS);
        TRY(cursor_read(cursor, piece, bytes));
    }
    return cursor_verify(cursor);
}

castor_status model_file_verify(int file) {
    upload_header header;
    model_file_cursor cursor;
    TRY(model_file_read_header(&header, file));
    uint64_t bytes = upload_header_secret_bytes(&header);
    cursor_start(&cursor, file, model_file_bytes(&header) - CHECKSUM_BYTES - bytes);
    upload_header_free(&header);
    void *piece = malloc(PIECE_WORDS);
    if (!piece)
        return FAIL_NO_MEMORY();
    castor_status status = verify_secrets(&cursor, piece, bytes);
    sodium_memzero(&cursor, sizeof cursor);
    sodium_memzero(piece, PIECE_WORDS);
    free(piece);
    return status;
}
