/* The table of operators is the rows of these families, one after another. */
#include "graph/ops/family.h"

#define FAMILIES(X)                                                                               \
    X(arithmetic)                                                                                 \
    X(logic) X(activation) X(product) X(spatial) X(resize) X(normalization) X(reduction) X(shape) \
        X(movement) X(indexing) X(generator) X(recurrent) X(attention) X(conversion) X(feature) X(linear) X(tree)

#define DECLARE(name) extern const op_family name##_family;
FAMILIES(DECLARE)

#define ADDRESS(name) &name##_family,
static const op_family *const families[] = {FAMILIES(ADDRESS)};

const op_family *op_family_at(size_t index) {
    return index < COUNT_OF(families) ? families[index] : NULL;
}

const op_row *op_row_at(size_t index) {
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (index < families[i]->count)
            return &families[i]->rows[index];
        index -= families[i]->count;
    }
    return NULL;
}
