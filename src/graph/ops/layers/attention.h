/* The parts of attention that onnxruntime's operators share with ONNX's. Tensors are
 * [batch][heads][sequence][size]. The rules of value.h hold here too. */
#ifndef CASTOR_GRAPH_OPS_LAYERS_ATTENTION_H
#define CASTOR_GRAPH_OPS_LAYERS_ATTENTION_H

#include "arith/value.h"

/* From and to [batch][sequence][heads * size]. The first leaves a tensor of rank 4 as it is. */
value *attention_split_heads(value *x, int64_t heads);
value *attention_join_heads(value *x);

/* The products of queries and keys times `scale`, squeezed below `cap` if that is positive. Each
 * head of the keys may serve several neighbouring heads of the queries. */
value *attention_scores(value *queries, value *keys, double scale, double cap);

value *attention_hide_unless(value *visible, value *scores);

/* Hides the keys that follow each query. The first query stands at key number `past`. */
value *attention_hide_future(value *scores, int64_t past);

/* The values, weighed by the softmax of the scores. */
value *attention_weigh(value *scores, value *values);

/* Turns pairs among the first `rotated` elements of each head, or among all if that is 0. The
 * angles are [batch][sequence][pairs]. */
value *attention_rotate(value *x, value *cosines, value *sines, int64_t rotated, bool interleaved);

#endif
