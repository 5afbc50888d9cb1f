/* Fitting what a file holds to a model's input. In a declared shape, a negative size is free. */
#ifndef CASTOR_IO_FIT_H
#define CASTOR_IO_FIT_H

#include "castor/array.h"

castor_status fit_type(castor_array *self, castor_dtype dtype);

/* Adds a batch axis to one sample. */
castor_status fit_shape(castor_shape *self, const castor_shape *declared);

/* The same for a table, whose rows are flattened samples. */
castor_status fit_table_shape(castor_shape *self, const castor_shape *declared);

/* The columns that a table needs, or 0 if that is left open. */
size_t fit_columns(const castor_shape *declared);

#endif
