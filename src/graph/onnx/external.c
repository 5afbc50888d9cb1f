#include "graph/onnx/external.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/proto.h"
#include "io/tensor_proto.h"

static const char *external_entry(const TensorProto *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (strcmp(proto_text(tensor->external_data[i]->key), key) == 0)
            return tensor->external_data[i]->value;
    return NULL;
}

/* Leaves *number as it is if there is no such entry. */
static castor_status external_number(size_t *number, const TensorProto *tensor, const char *key) {
    const char *text = external_entry(tensor, key);
    if (!text)
        return CASTOR_OK;
    char *end = NULL;
    errno = 0;
    long long parsed = strtoll(text, &end, 10);
    if (errno || end == text || *end || parsed < 0)
        return FAIL(CASTOR_INVALID, "its external data has the %s '%s'", key, text);
    *number = (size_t)parsed;
    return CASTOR_OK;
}

/* Both paths are real. */
static bool is_inside(const char *path, const char *folder) {
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && path[length] == '/';
}

static castor_status real_folder_of(char out[PATH_MAX], const char *path) {
    char copy[2 * PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *folder = dirname(copy);
    return realpath(folder, out) ? CASTOR_OK : file_fail("read", folder);
}

/* Hugging Face's cache has a folder of links, to files that all lie in one other folder. So a link
 * that the model's folder holds may lead to where the model's own link does. */
static bool is_linked_like_model(const char *named, const char *real, const char *root,
                                 const char *model_path) {
    char model[PATH_MAX], home[PATH_MAX], holder[PATH_MAX], target[PATH_MAX];
    return realpath(model_path, model) && real_folder_of(home, model) == CASTOR_OK &&
           real_folder_of(target, real) == CASTOR_OK && strcmp(target, home) == 0 &&
           real_folder_of(holder, named) == CASTOR_OK &&
           (strcmp(holder, root) == 0 || is_inside(holder, root));
}

/* Judges the path with every link resolved, so that a model cannot read the owner's other files. */
static castor_status load_inside(file_bytes *out, const char *model_path, const char *location) {
    if (!model_path)
        return FAIL(CASTOR_INVALID, "a model in memory cannot have external data");
    char root[PATH_MAX], named[2 * PATH_MAX], real[PATH_MAX];
    TRY(real_folder_of(root, model_path));
    if (location[0] == '/' || strlen(location) >= PATH_MAX)
        return FAIL(CASTOR_INVALID, "external data %s is outside the model's folder", location);
    snprintf(named, sizeof named, "%s/%s", root, location);
    if (!realpath(named, real))
        return file_fail("read external data", named);
    if (!is_inside(real, root) && !is_linked_like_model(named, real, root, model_path))
        return FAIL(CASTOR_INVALID, "external data %s is outside the model's folder", location);
    struct stat info;
    if (stat(real, &info) != 0 || !S_ISREG(info.st_mode))
        return FAIL(CASTOR_INVALID, "external data %s is not a regular file", location);
    return file_load(out, real, SIZE_MAX);
}

castor_status external_load(TensorProto *out, file_bytes *file, const TensorProto *tensor,
                            const char *model_path) {
    const char *location = external_entry(tensor, "location");
    if (!location || !*location)
        return FAIL(CASTOR_INVALID, "its external data has no location");
    size_t offset = 0, length = 0;
    TRY(external_number(&offset, tensor, "offset"));
    TRY(external_number(&length, tensor, "length"));
    length = length ? length : tensor_proto_bytes(tensor);
    TRY(load_inside(file, model_path, location));
    if (offset > file->size || length > file->size - offset)
        return FAIL(CASTOR_INVALID, "external data %s is cut off: it has %zu bytes, and needs %zu",
                    location, file->size, offset + length);
    *out = *tensor;
    out->data_location = 0;
    out->has_raw_data = true;
    out->raw_data = (ProtobufCBinaryData){length, (uint8_t *)file->data + offset};
    return CASTOR_OK;
}
