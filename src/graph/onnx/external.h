/* Tensors whose data is in a file beside the model's. */
#ifndef CASTOR_GRAPH_ONNX_EXTERNAL_H
#define CASTOR_GRAPH_ONNX_EXTERNAL_H

#include "base/file.h"
#include "proto/onnx.pb-c.h"

/* Makes *out the tensor with its raw_data in *file, which starts zeroed and which the caller
 * unloads, also after a failure. `model_path` is NULL for a model in memory. */
castor_status external_load(TensorProto *out, file_bytes *file, const TensorProto *tensor,
                            const char *model_path);

#endif
