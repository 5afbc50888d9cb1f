/* The table of operators is the rows of these families, one after another. */
#include <string.h>

#include "graph/ops/family.h"

extern const op_family arithmetic_family, logic_family, activation_family, product_family,
    spatial_family, resize_family, sampling_family, normalization_family, reduction_family,
    shape_family, movement_family, indexing_family, generator_family, recurrent_family,
    attention_family, conversion_family, quantize_family, quantized_layer_family,
    contrib_layer_family, contrib_attention_family, feature_family, linear_family, svm_family,
    tree_family;

static const op_family *const families[] = {
    &arithmetic_family, &logic_family,           &activation_family,    &product_family,
    &spatial_family,    &resize_family,          &sampling_family,      &normalization_family,
    &reduction_family,  &shape_family,           &movement_family,      &indexing_family,
    &generator_family,  &recurrent_family,       &attention_family,     &conversion_family,
    &quantize_family,   &quantized_layer_family, &contrib_layer_family, &contrib_attention_family,
    &feature_family,    &linear_family,          &svm_family,           &tree_family};

const op_family *op_family_at(size_t index) {
    return index < COUNT_OF(families) ? families[index] : NULL;
}

int op_newest_opset(const char *domain) {
    static const struct {
        const char *domain;
        int opset;
    } newest[] = {{"", 29}, {ML_DOMAIN, 5}, {CONTRIB_DOMAIN, 1}};
    for (size_t i = 0; i < COUNT_OF(newest); i++)
        if (strcmp(newest[i].domain, domain) == 0)
            return newest[i].opset;
    return 0;
}

const op_row *op_row_at(size_t index) {
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (index < families[i]->count)
            return &families[i]->rows[index];
        index -= families[i]->count;
    }
    return NULL;
}
