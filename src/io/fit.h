/* Fitting what a file holds to a model's input. In a declared shape, a negative size is free. */
#ifndef CASTOR_IO_FIT_H
#define CASTOR_IO_FIT_H

#include "castor/array.h"

/* Converts to `dtype` unless that is 0, and adds a batch axis to one sample. `declared` may be
 * NULL. */
castor_status fit_array(castor_array *self, castor_dtype dtype, const castor_shape *declared);

/* The shape for a table, whose rows are flattened samples. */
castor_status fit_table_shape(castor_shape *self, const castor_shape *declared);

/* The columns that a table needs, or 0 if that is left open. */
size_t fit_columns(const castor_shape *declared);

#endif
